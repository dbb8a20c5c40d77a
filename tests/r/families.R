# Makes families.csv and families.json: Rscript tests/r/families.R, from the top of the checkout.
# Needs MASS, glmnet, mgcv, sandwich and jsonlite.
library(sandwich)
set.seed(4)
n <- 240
d <- data.frame(x = rnorm(n, 50, 10), z = rexp(n), g = sample(c("a", "b", "c"), n, TRUE),
                shop = sample(8, n, TRUE), firm = sample(25, n, TRUE), w = sample(4, n, TRUE),
                years = runif(n, 0.5, 3))
eta <- 0.04 * (d$x - 50) - 0.4 * d$z + 0.6 * (d$g == "b") + (d$shop - 4) / 6
d$poisson <- rnbinom(n, size = 3, mu = d$years * exp(1 + eta))
d$gamma <- exp(5 + eta + rnorm(n))
d$binomial <- rbinom(n, 1, plogis(1.5 * eta))
d$share <- rbinom(n, d$w, plogis(eta)) / d$w
write.csv(format(d, digits = 15, trim = TRUE), "tests/r/families.csv", row.names = FALSE, quote = FALSE)
d <- read.csv("tests/r/families.csv")

families <- list(poisson = poisson(), gamma = Gamma("log"), binomial = binomial())
sides <- list("x + z + g" = "x + z + g", "0 + g + z" = "0 + g + z", "1" = "1",
              "x * g + offset(log(years))" = "x * g + offset(log(years))",
              "x + z | shop" = "x + z + factor(shop)",
              "x + z + offset(log(years)) | shop + g" = "x + z + offset(log(years)) + factor(shop) + factor(g)")
cases <- list()
for (family in names(families)) for (side in names(sides)) for (weighted in c(FALSE, TRUE)) {
  response <- if (weighted && family == "binomial") "share" else family
  d$own <- if (weighted) d$w else 1
  fitted <- function(start) glm(as.formula(paste(response, "~", sides[[side]])), families[[family]], d,
                                weights = own, start = start, control = list(epsilon = 1e-15, maxit = 500))
  # glm's errors are those of the step before its last, so it is started again from its own answer.
  m <- suppressWarnings(fitted(NULL))
  for (again in 1:12) m <- suppressWarnings(fitted(coef(m)))
  own <- !grepl("factor", names(coef(m))) & !(grepl("[|]", side) & grepl("Intercept", names(coef(m))))
  errors <- function(v) I(unname(sqrt(diag(v))[own]))
  link <- predict(m, d[1:3, ], se.fit = TRUE)
  cases[[length(cases) + 1]] <- list(
    family = family, formula = paste(response, "~", side), weighted = weighted,
    estimates = I(unname(coef(m)[own])), p_values = I(unname(coef(summary(m))[own, 4])),
    classical = errors(vcov(m)), HC0 = errors(vcovHC(m, "HC0")), HC1 = errors(vcovHC(m, "HC1")),
    HC3 = errors(vcovHC(m, "HC3")), cluster = errors(vcovCL(m, d$firm, type = "HC1")),
    HAC = errors(NeweyWest(m, lag = 3, prewhite = FALSE)),
    deviance = deviance(m), null_deviance = m$null.deviance, aic = AIC(m),
    link = I(unname(link$fit)), link_errors = I(unname(link$se.fit)))
}

# glmnet minimises deviance / 2n + lambda |theta|, on columns scaled to unit variance.
X <- as.matrix(d[c("x", "z", "years", "w")])
lassos <- lapply(c(poisson = "poisson", binomial = "binomial"), function(family)
  as.vector(coef(glmnet::glmnet(X, d[[family]], family, lambda = 12 / (2 * n), control = list(thresh = 1e-20)))))

pooled <- lapply(c(poisson = "poisson", gamma = "gamma", binomial = "binomial"), function(family) {
  formula <- as.formula(paste(family, "~ x + z + g + s(shop, bs = 're')"))
  own <- if (family == "poisson") quasipoisson() else families[[family]]
  m <- mgcv::bam(formula, own, transform(d, shop = factor(shop)), method = "fREML", control = list(epsilon = 1e-12))
  list(estimates = I(unname(coef(m)[1:5])), errors = I(unname(sqrt(diag(m$Vp))[1:5])))
})
jsonlite::write_json(list(glm = cases, lasso = lassos, pooled = pooled), "tests/r/families.json",
                     digits = 12, auto_unbox = TRUE)
