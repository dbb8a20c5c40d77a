# Writes nested.json from pooled.csv. Run from this folder: Rscript nested.R
suppressMessages({ library(lmerTest); library(jsonlite) })
d <- read.csv("pooled.csv", stringsAsFactors = TRUE)
d$room <- factor(substring(d$class, 2))  # 1 to 3 in every school
tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-12), check.conv.singular = "ignore")
formulas <- c("y ~ x + (1 | even/room)", "y ~ x + (1 | even:room)", "y ~ x + (1 | g) + (1 | even:room)")
described <- function(formula) {
  m <- lmer(as.formula(formula), d, control = tight)
  table <- coef(summary(m))
  list(
    estimate = table[, 1], std_error = table[, 2], p_value = table[, 5], log_lik = c(logLik(m)),
    spreads = sort(head(as.data.frame(VarCorr(m))$sdcor, -1)), predictions = predict(m)[1:5]
  )
}
write_json(sapply(formulas, described, simplify = FALSE), "nested.json", digits = 12)
