# Makes family_answers.json from families.csv: Rscript tests/r/family_answers.R, from the top of the checkout.
# Needs car, emmeans, lmtest, sandwich and jsonlite.
library(emmeans)
library(sandwich)
d <- read.csv("tests/r/families.csv")
d$shop <- factor(d$shop)
families <- list(poisson = poisson(), gamma = Gamma("log"), binomial = binomial(), share = binomial())

fitted_by <- function(response, side) {
  d$own <- if (response == "share") d$w else 1
  formula <- as.formula(paste(response, "~", side))
  environment(formula) <- environment()
  m <- NULL
  # glm's errors are those of the step before its last, so it is started again from its own answer.
  for (again in 1:12) m <- suppressWarnings(glm(formula, families[[response]], d, weights = own, start = coef(m),
                                                control = list(epsilon = 1e-15, maxit = 500)))
  m
}
columns <- function(table, chosen) unname(as.list(as.data.frame(table)[chosen]))

found <- lapply(setNames(nm = names(families)), function(response) {
  m <- fitted_by(response, "x * g + z + shop + offset(log(years))")
  # emmeans would average the offset's own values, so the exposure is given.
  grid <- emmeans(m, "g", data = d, offset = log(2), type = "response")
  small <- fitted_by(response, "x")
  middle <- fitted_by(response, "x + g")
  large <- fitted_by(response, "x * g + z")
  test <- if (response == "gamma") "F" else "Chisq"
  table <- anova(small, middle, large, test = test)
  rows <- c(1:6, order(-cooks.distance(large))[1:4])
  list(means = columns(confint(grid), c(2, 3, 5, 6)),
       pairs = columns(summary(pairs(regrid(grid)), infer = TRUE), c(2, 3, 5, 6, 8)),
       deviance = table$`Resid. Dev`, compare = table[-1, ncol(table)],
       robust = lmtest::waldtest(middle, large, vcov = vcovHC(large, "HC1"), test = "F")[2, c(3, 4)] |> unlist() |> unname(),
       type_two = car::Anova(large, test.statistic = "Wald")$Chisq,
       type_two_robust = car::Anova(large, test.statistic = "Wald", vcov. = vcovHC(large, "HC1"))$Chisq,
       vif = unname(car::vif(fitted_by(response, "x + g + z"))[, 1]),
       rows = rows,
       influence = lapply(list(fitted(large), residuals(large, "response"), rstandard(large), rstudent(large),
                               hatvalues(large), cooks.distance(large)), function(v) unname(v[rows])))
})
jsonlite::write_json(found, "tests/r/family_answers.json", digits = 12, auto_unbox = TRUE)
