# Makes quantiles.csv and quantiles.json: Rscript tests/r/quantiles.R, from the top of the checkout.
# Needs quantreg and jsonlite.
suppressMessages({library(quantreg); library(splines)})
set.seed(1)
n <- 203
d <- data.frame(x = runif(n, 20, 80), z = rnorm(n), g = sample(c("a", "b", "c"), n, TRUE), w = runif(n, 0.3, 3),
                firm = sample(30, n, TRUE))
d$y <- 5 + 0.3 * d$x - d$z + (d$g == "b") + rt(n, 3) * d$x / 40
write.csv(format(d, digits = 8, trim = TRUE), "tests/r/quantiles.csv", row.names = FALSE, quote = FALSE)
d <- read.csv("tests/r/quantiles.csv")

formulas <- list("y ~ x + z" = y ~ x + z, "y ~ x * g" = y ~ x * g, "y ~ 0 + x + z" = y ~ 0 + x + z,
                 "y ~ ns(x, df=3) + z" = y ~ ns(x, df = 3) + z, "y ~ x + offset(z)" = I(y - z) ~ x)
cases <- list()
for (name in names(formulas)) for (q in c(0.1, 0.5, 0.9)) for (weighted in c(FALSE, TRUE)) {
  d$weight <- if (weighted) d$w else 1
  m <- rq(formulas[[name]], q, d, weights = weight)
  r <- resid(m)
  cases[[length(cases) + 1]] <- list(formula = name, q = q, weighted = weighted, estimates = unname(coef(m)),
                                     loss = weighted.mean(r * (q - (r < 0)), d$weight))
}
writeLines(jsonlite::toJSON(cases, digits = NA, auto_unbox = TRUE), "tests/r/quantiles.json")
