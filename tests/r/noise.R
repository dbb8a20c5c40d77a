# Makes noise.csv and noise.json: Rscript tests/r/noise.R, from the top of the checkout.
# Needs nlme, sandwich and jsonlite.
library(nlme)
library(sandwich)
set.seed(4)
n <- 150
d <- data.frame(x = runif(n, 1, 5), z = rnorm(n), site = sample(c("a", "b", "c"), n, TRUE),
                shop = sample(6, n, TRUE), firm = sample(25, n, TRUE), w = runif(n, 0.5, 2))
sigma <- exp(0.4 * d$x) * c(a = 0.3, b = 1, c = 0.5)[d$site]
d$y <- 2 + d$x - d$z + (d$site == "b") + d$shop / 3 + rnorm(25)[d$firm] / 2 + sigma * rnorm(n)
write.csv(format(d, digits = 8, trim = TRUE), "tests/r/noise.csv", row.names = FALSE, quote = FALSE)
d <- read.csv("tests/r/noise.csv")
d <- d[order(d$site), ]  # so that a is varIdent's reference

# gls stops with five or six digits. Newton's steps on its own profile likelihood, with the variance
# parameters held fixed, give the rest.
polished <- function(formula, noise, weights) {
  Z <- model.matrix(noise, d)[, -1, drop = FALSE]
  at <- function(slopes) {
    d$v <- exp(2 * drop(Z %*% slopes)) / weights
    do.call(gls, list(formula, d, weights = varFixed(~v), method = "ML"))
  }
  gradient <- function(slopes) drop(crossprod(Z, residuals(at(slopes), type = "pearson")^2 - 1))
  slopes <- rep(0, ncol(Z))
  if (ncol(Z)) slopes <- optim(slopes, function(s) -logLik(at(s)), function(s) -gradient(s), method = "BFGS",
                               control = list(fnscale = n))$par
  if (ncol(Z)) for (step in 1:4) slopes <- slopes - solve(optimHess(slopes, sum, gradient), gradient(slopes))
  list(model = at(slopes), slopes = slopes)
}

formulas <- list("y ~ x + z + site" = y ~ x + z + site, "y ~ x + z | shop" = y ~ x + z + factor(shop))
noises <- list("x + site" = ~ x + site, "site" = ~ site, "log(x)" = ~ log(x))
cases <- list()
for (text in names(formulas)) for (noise in names(noises)) for (weighted in c(FALSE, TRUE)) {
  found <- polished(formulas[[text]], noises[[noise]], if (weighted) d$w else 1)
  m <- found$model
  own <- !grepl("factor", names(coef(m))) & !(grepl("[|]", text) & grepl("Intercept", names(coef(m))))
  d$precision <- 1 / attr(residuals(m), "std")^2
  squares <- lm(formulas[[text]], d, weights = precision)
  cases[[length(cases) + 1]] <- list(
    formula = text, noise = noise, weighted = weighted, estimates = I(unname(coef(m)[own])),
    std_errors = I(unname(sqrt(diag(vcov(m)))[own])), log_lik = as.numeric(logLik(m)),
    log_sigma = I(c(log(m$sigma), found$slopes)),
    HC3 = I(unname(sqrt(diag(vcovHC(squares, "HC3")))[own])),
    clustered = I(unname(sqrt(diag(vcovCL(squares, d$firm, type = "HC1")))[own])))
}

# And as a user would ask for them.
even <- gls(y ~ x + z + site, d, method = "ML")
sites <- update(even, weights = varIdent(form = ~ 1 | site))
both <- update(even, weights = varComb(varExp(form = ~x), varIdent(form = ~ 1 | site)))
ratios <- anova(even, sites, both)
mixed <- lme(y ~ x + z, d, random = ~ 1 | firm, weights = varComb(varExp(form = ~x), varIdent(form = ~ 1 | site)))
log_sigma <- function(m) unname(c(log(m$sigma), coef(m$modelStruct$varStruct)))
jsonlite::write_json(list(
  cases = cases,
  both = list(estimates = unname(coef(both)), std_errors = unname(sqrt(diag(vcov(both)))), log_sigma = log_sigma(both),
              aic = AIC(both), bic = BIC(both), f = anova(both)[-1, "F-value"]),
  ratios = list(statistic = ratios$L.Ratio[-1], p_value = ratios$`p-value`[-1]),
  mixed = list(estimates = unname(fixef(mixed)), log_sigma = log_sigma(mixed), log_lik = as.numeric(logLik(mixed)),
               aic = AIC(mixed))
), "tests/r/noise.json", digits = 12, auto_unbox = TRUE, pretty = TRUE)
