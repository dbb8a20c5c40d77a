# Makes time_errors.csv and time_errors.json: Rscript tests/r/time_errors.R, from the top of the checkout.
# Needs lmtest, plm, sandwich and jsonlite.
suppressMessages({library(lmtest); library(plm); library(sandwich)})
set.seed(1)
wander <- function(n) as.numeric(arima.sim(list(ar = 0.5), n))
d <- expand.grid(t = 1:40, shop = letters[1:6], stringsAsFactors = FALSE)
n <- nrow(d)
d$near <- wander(n) + wander(40)[d$t]
d$z <- rnorm(n)
d$x <- d$near + rnorm(n)
d$w <- runif(n, 0.3, 3)
d$y <- 1 + 0.5 * d$x - d$z + match(d$shop, letters) / 3 + wander(n) + wander(40)[d$t]
d$count <- rpois(n, exp(d$y / 4))
d <- d[d$shop == "a" | runif(n) > 0.1, ]  # unbalanced, but every period has a row
write.csv(format(d, digits = 6, trim = TRUE), "tests/r/time_errors.csv", row.names = FALSE, quote = FALSE)
d <- read.csv("tests/r/time_errors.csv")
one <- d[d$shop == "a", ]

slopes <- function(v) unname(sqrt(diag(v))[c("x", "z")])
by_period <- function(m) slopes(vcovPL(m, cluster = d$shop, order.by = d$t, lag = 3, adjust = FALSE))
scc <- function(...) slopes(vcovSCC(plm(y ~ x + z, d, index = c("shop", "t"), ...), maxlag = 3))
driscoll_kraay <- list(
  pooling = scc(model = "pooling"),
  within = scc(model = "within"),
  twoways = scc(model = "within", effect = "twoways"),
  weighted = by_period(lm(y ~ x + z + shop, d, weights = w)),
  slopes = by_period(lm(y ~ x + z + shop * near, d)),
  poisson = by_period(glm(count ~ x + z + shop, poisson, d, control = list(epsilon = 1e-14))),
  instruments = slopes(vcovSCC(plm(y ~ x + z | near + z, d, index = c("shop", "t")), maxlag = 3)))

# A row of zeros has no score, and keeps the rows on its two sides apart.
gaps <- cbind(one = 1, one[c("y", "x", "z")]) * !(one$t %in% c(7, 20, 21))
newey_west <- lapply(list(whole = lm(y ~ x + z, one), gaps = lm(y ~ 0 + one + x + z, gaps)),
                     function(m) slopes(NeweyWest(m, lag = 3, prewhite = FALSE)))

lagged <- cbind(one[-1, ], before = one$y[-40])
breusch_godfrey <- lapply(list(plain = y ~ x + before, absorbed = y ~ x + before + factor(t %% 4)), function(f) {
  test <- bgtest(f, data = lagged)
  unname(c(test$statistic, test$p.value))
})
writeLines(jsonlite::toJSON(mget(c("driscoll_kraay", "newey_west", "breusch_godfrey")), digits = 14),
           "tests/r/time_errors.json")
