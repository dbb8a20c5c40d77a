# Makes formulas.csv and formulas.json: R's coefficients and predictions for formulas on a made-up table.
# Run from this folder: Rscript formulas.R
set.seed(1)
invisible(Sys.setlocale("LC_COLLATE", "C"))
n <- 90
d <- data.frame(x = round(runif(n, 1, 9), 2), z = round(rnorm(n), 2), k = sample(c(2, 10, 30), n, TRUE),
                a = sample(c("b", "C", "a"), n, TRUE), b = sample(c("u", "v"), n, TRUE), w = round(runif(n, 1, 3), 1))
d$y <- round(3 + sin(d$x) + d$z * (d$a == "a") + rnorm(n, 0, 0.3) + 4, 3)
write.csv(d, "formulas.csv", row.names = FALSE)
new <- d[1:4, ]
new$x <- c(0.5, 3.3, 8.1, 9.7)
formulas <- c(
  "y ~ 1", "y ~ . - w", "y ~ x * a", "y ~ a * b", "y ~ a:b", "y ~ x:a", "y ~ a + x:a", "y ~ x + x:a", "y ~ 0 + a + b",
  "y ~ x + a - 1", "y ~ 0 + a:b", "y ~ 0 + x:a + b", "y ~ a + a:b", "y ~ b:a + a", "y ~ (x + z + a)^2", "y ~ a * b * x",
  "y ~ a * b * x - a:b:x", "y ~ (a + b):x", "y ~ a:x + a:b", "y ~ x:z + x:a:b", "y ~ factor(k) * x", "y ~ poly(x, 4)",
  "y ~ a * poly(x, 2)", "y ~ poly(x, 2):a", "y ~ poly(x, 2) * poly(z, 2)", "y ~ poly(log(x), 3)", "y ~ scale(x) + z",
  "y ~ poly(x / 2, 2, raw = TRUE)", "y ~ bs(x)", "y ~ bs(x, df = 7)", "y ~ bs(x, df = 4, degree = 1)",
  "y ~ bs(x, knots = c(3, 5), degree = 2)", "y ~ ns(x, df = 1)", "y ~ ns(x, df = 2)", "y ~ ns(x, df = 5)",
  "y ~ ns(x, knots = c(4, 6), Boundary.knots = c(2, 8))", "y ~ b * ns(x, df = 3)", "y ~ z + offset(2 * x)",
  "log(y) ~ sqrt(x) + exp(z) + abs(z) + log1p(x)", "I(y / x) ~ I(x^2 / (1 + z^2)) + I(-x^2) + I(2^-z)",
  "y ~ I(x > 4) + z + I(a == \"a\"):z + I(x > 3 & z < 0 | k == 2)"
)
library(splines)
numbers <- function(v) paste0("[", paste(ifelse(is.na(v), "null", sprintf("%.17g", v)), collapse = ", "), "]")
entries <- sapply(formulas, function(f) {
  m <- suppressWarnings(lm(as.formula(f), d, weights = w))
  sprintf(' "%s": {"estimates": %s, "predictions": %s}', gsub('"', '\\\\"', f), numbers(coef(m)),
          numbers(suppressWarnings(predict(m, new))))
})
writeLines(c("{", paste(entries, collapse = ",\n"), "}"), "formulas.json")
