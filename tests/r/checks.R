# Makes checks.json. Run it in this folder: Rscript checks.R
library(car)
library(lmtest)
data <- read.csv("formulas.csv")
result <- list(formula = "exp(y / 4) ~ x", fits = list())
for (rows in c(12, 40, nrow(data))) {
  fit <- lm(as.formula(result$formula), data[1:rows, ])
  outlier <- outlierTest(fit, cutoff = Inf, n.max = 1)
  watson <- dwtest(fit, alternative = "two.sided", exact = TRUE)
  result$fits[[length(result$fits) + 1]] <- list(
    rows = rows, studentized = abs(unname(outlier$rstudent)), bonferroni = min(1, outlier$p * nobs(fit)),
    durbin_watson = unname(watson$statistic), durbin_watson_p = watson$p.value
  )
}
jsonlite::write_json(result, "checks.json", auto_unbox = TRUE, digits = NA)
