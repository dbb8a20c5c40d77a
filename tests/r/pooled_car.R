# Writes pooled_car.json from pooled.csv. Run from this folder: Rscript pooled_car.R
suppressMessages({ library(lme4); library(car); library(jsonlite) })
d <- read.csv("pooled.csv")
formulas <- c(
  "y ~ x * f + arm + (1 | even) + (1 | g)",
  "y ~ x * o * f + (1 | g)",
  "y ~ f * arm + x:f + x + (1 | even)"
)
tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-12))
out <- sapply(formulas, function(f) {
  table <- Anova(lmer(as.formula(f), d, control = tight), type = 2)
  list(df = table$Df, statistic = table$Chisq / table$Df)
}, simplify = FALSE)
write_json(out, "pooled_car.json", digits = 9)
