# Makes huber.csv and huber.json: Rscript tests/r/huber.R, from the top of the checkout.
# Needs MASS, sandwich and jsonlite.
library(MASS)
library(sandwich)
set.seed(2)
n <- 200
d <- data.frame(x = rnorm(n, 50, 10), z = rexp(n), g = sample(c("a", "b", "c"), n, TRUE),
                shop = sample(8, n, TRUE), firm = sample(25, n, TRUE), w = runif(n, 0.3, 3))
d$y <- 1 + 0.5 * d$x - d$z + (d$g == "b") + d$shop / 3 + rt(n, 2) * (0.5 + d$z) + rexp(n)
d$y[c(7, 90)] <- c(900, -400)
write.csv(format(d, digits = 8, trim = TRUE), "tests/r/huber.csv", row.names = FALSE, quote = FALSE)
d <- read.csv("tests/r/huber.csv")

formulas <- list("y ~ x + z + g" = y ~ x + z + g, "y ~ 0 + x" = y ~ 0 + x, "y ~ 1" = y ~ 1,
                 "y ~ x + z | shop" = y ~ x + z + factor(shop),
                 "y ~ x + z | shop + g" = y ~ x + z + factor(shop) + factor(g))
cases <- list()
for (text in names(formulas)) for (weighted in c(FALSE, TRUE)) {
  # rlm's weights do just this, and sandwich's methods for it overlook them.
  root <- if (weighted) sqrt(d$w) else 1
  X <- model.matrix(formulas[[text]], d) * root
  Y <- d$y * root
  m <- rlm(Y ~ 0 + X, acc = 1e-13, maxit = 1000)
  own <- !grepl("factor", names(coef(m))) & !(grepl("[|]", text) & grepl("Intercept", names(coef(m))))
  scores <- X * m$w * residuals(m)
  inverse <- solve(crossprod(X[abs(residuals(m)) <= 1.345 * m$s, , drop = FALSE]))
  sums <- rowsum(scores, d$firm)
  clustered <- inverse %*% crossprod(sums) %*% inverse * nrow(sums) / (nrow(sums) - 1) * (n - 1) / (n - ncol(X))
  cases[[length(cases) + 1]] <- list(
    formula = text, weighted = weighted, scale = m$s, estimates = I(unname(coef(m)[own])),
    classical = I(unname(summary(m)$coefficients[own, 2])),
    HC1 = I(unname(sqrt(diag(sandwich(m, adjust = TRUE)))[own])), cluster = I(unname(sqrt(diag(clustered))[own])))
}
writeLines(jsonlite::toJSON(cases, digits = 12, auto_unbox = TRUE), "tests/r/huber.json")
