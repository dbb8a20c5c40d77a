# Makes instruments.csv and instruments.json: Rscript tests/r/instruments.R, from the top of the checkout.
# Needs AER, clubSandwich, sandwich and jsonlite.
suppressMessages(library(AER))
set.seed(1)
n <- 240
d <- data.frame(x = rnorm(n, 50, 10), near = rbinom(n, 1, 0.5), sibs = rpois(n, 2), faint = rnorm(n),
                town = sample(c("a", "b", "c", "d"), n, TRUE), sex = sample(c("f", "m"), n, TRUE),
                firm = sample(30, n, TRUE, prob = 1:30), year = sample(2001:2006, n, TRUE), w = runif(n, 0.3, 3))
ability <- rnorm(n)
d$educ <- 8 + 0.05 * d$x + 1.5 * d$near - 0.6 * d$sibs + 0.25 * d$faint + (d$town == "b") + ability + rnorm(n)
d$tenure <- 3 + d$sibs + 2 * (d$town == "c") - ability + rnorm(n)
d$y <- 1 + 0.02 * d$x + 0.3 * d$educ + 0.1 * d$tenure + rnorm(30)[d$firm] + ability + rnorm(n) * (1 + d$near)
write.csv(format(d, digits = 8, trim = TRUE), "tests/r/instruments.csv", row.names = FALSE, quote = FALSE)
d <- read.csv("tests/r/instruments.csv")

formulas <- list(
  "y ~ x | educ ~ near" = y ~ x + educ | x + near,
  "y ~ x + sex | educ ~ near + sibs" = y ~ x + sex + educ | x + sex + near + sibs,
  "y ~ x | educ + tenure ~ near + sibs + town" = y ~ x + educ + tenure | x + near + sibs + town,
  "y ~ sex | educ + educ:sex ~ sibs + sibs:sex" = y ~ sex + educ + educ_m | sex + sibs + sibs_m,
  "y ~ x | firm | educ ~ near + sibs" = y ~ x + educ + factor(firm) | x + factor(firm) + near + sibs,
  "y ~ x | firm + year | educ ~ near + sibs" =
    y ~ x + educ + factor(firm) + factor(year) | x + factor(firm) + factor(year) + near + sibs)
# ivreg hands these the auxiliary regressions too, so clusters are given as a vector.
errors <- list(
  classical = NULL,
  HC1 = function(m) sandwich(m, adjust = TRUE),
  cluster = function(m) vcovCL(m, cluster = d$town_year, type = "HC1"),
  HAC = function(m) NeweyWest(m, lag = 3, prewhite = FALSE))
d$town_year <- paste(d$town, d$year)
d$educ_m <- d$educ * (d$sex == "m")
d$sibs_m <- d$sibs * (d$sex == "m")

cases <- list()
for (text in names(formulas)) for (weighted in c(FALSE, TRUE)) for (kind in c("classical", "HC1", "cluster", "HAC")) {
  if (grepl(":", text) && kind != "classical") next  # ivreg cannot invert that first stage's covariance
  d$given <- if (weighted) d$w else rep(1, n)
  m <- ivreg(formulas[[text]], data = d, weights = given)
  s <- summary(m)
  v <- if (kind == "classical") vcov(m) else errors[[kind]](m)
  tests <- AER:::ivdiag(m, errors[[kind]])  # summary's own would stop at the F of all the dummies
  own <- !grepl("factor", names(coef(m)))
  cases[[length(cases) + 1]] <- list(
    formula = text, weighted = weighted, kind = kind, names = names(coef(m))[own],
    estimates = unname(coef(m)[own]), errors = unname(sqrt(diag(v))[own]), sigma = s$sigma,
    r_squared = s$r.squared, f = if (all(own)) summary(m, vcov. = errors[[kind]])$waldtest[1] else NA,
    statistics = unname(tests[, 3]), p_values = unname(tests[, 4]))
}
few <- lapply(formulas[c(2, 6)], function(formula) {
  tests <- clubSandwich::coef_test(ivreg(formula, data = d), "CR2", cluster = d$firm)
  as.list(tests[tests$Coef == "educ", c("SE", "p_Satt")])
})
writeLines(jsonlite::toJSON(few, digits = 14, auto_unbox = TRUE), "tests/r/instruments_cr2.json")
writeLines(jsonlite::toJSON(cases, digits = 14, auto_unbox = TRUE, na = "null"), "tests/r/instruments.json")
