# Makes questions.csv and questions.json. Run it in this folder: Rscript questions.R
suppressMessages({library(emmeans); library(car); library(sandwich); library(splines)})
set.seed(1)
n <- 120
data <- data.frame(
  a = rep(c("p", "q", "r"), 40), b = rep(c("u", "v"), each = 3, times = 20), x = round(runif(n, 1, 9), 2),
  z = round(rnorm(n, 50, 8), 1), flag = rbinom(n, 1, 0.3), w = round(runif(n, 0.4, 3), 2), firm = sample(20, n, TRUE)
)
data$y <- round(with(data, 3 + (a == "q") * (1 + x / 3) - (b == "v") * (a == "r") + sin(x) + z / 20 + flag + rnorm(n) * x / 5), 3)
data$kept <- as.integer(runif(n) < ifelse(data$a == "p" & data$b == "u", 0.35, 0.85))
write.csv(data, "questions.csv", row.names = FALSE)

columns <- function(table, estimate) {
  list(estimate = table[[estimate]], std_error = table$SE, conf_low = table$lower.CL, p_value = table$p.value)
}
tests <- function(table) {
  list(term = rownames(table), df = table$Df, statistic = table[[grep("^F", names(table))]], sum_sq = table[["Sum Sq"]])
}
delta <- function(gradient, fit, v) list(estimate = sum(gradient * coef(fit)), std_error = sqrt(drop(gradient %*% v %*% gradient)))

cases <- list()
for (balanced in c(TRUE, FALSE)) for (weighted in c(FALSE, TRUE)) for (errors in c("classical", "HC3", "cluster")) {
  rows <- if (balanced) data else data[data$kept == 1, ]
  rows$weight <- if (weighted) rows$w else 1
  formula <- y ~ a * b + a * x + I(x^2) + log(z) + flag
  covariance <- function(fit) switch(errors,
    classical = vcov(fit), HC3 = vcovHC(fit, "HC3"), cluster = vcovCL(fit, rows$firm, type = "HC1")
  )
  fit <- lm(formula, rows, weights = weight)
  v <- covariance(fit)
  df <- if (errors == "cluster") length(unique(rows$firm)) - 1 else fit$df.residual
  means <- function(specs, ...) emmeans(fit, specs, vcov. = v, df = df, cov.keep = character(0), ...)
  shown <- function(grid, estimate) columns(summary(grid, infer = TRUE), estimate)
  summed <- lm(formula, rows, weights = weight, contrasts = list(a = contr.sum, b = contr.sum))
  anova <- function(model, type) {
    if (errors == "classical") Anova(model, type = type) else Anova(model, type = type, vcov. = covariance(model))
  }
  # The slope of x, by hand: θ[x] + 2x·θ[x²] + θ[a:x] for the row's level of a.
  gradient <- function(chosen) {
    g <- 0 * coef(fit)
    g[c("x", "I(x^2)", "aq:x", "ar:x")] <- with(chosen, c(1, 2 * mean(x), mean(a == "q"), mean(a == "r")))
    g
  }
  at_level <- function(level) colMeans(model.matrix(formula, transform(rows, a = factor(level, c("p", "q", "r")))))
  cases[[length(cases) + 1]] <- list(
    balanced = balanced, weighted = weighted, errors = errors,
    means = shown(means("a"), "emmean"),
    means_by = shown(means(~ a | b, at = list(x = 2.5)), "emmean"),
    pairs = shown(pairs(means("a")), "estimate"),
    pairs_by = shown(pairs(means(~ a | b)), "estimate"),
    two = tests(anova(fit, 2)), three = tests(anova(summed, 3)),
    slope_x = delta(gradient(rows), fit, v),
    slope_x_in_v = delta(gradient(rows[rows$b == "v", ]), fit, v),
    slope_z = delta((names(coef(fit)) == "log(z)") * mean(1 / rows$z), fit, v),
    slope_r = delta(at_level("r") - at_level("p"), fit, v),
    ratio = unlist(deltaMethod(setNames(coef(fit), make.names(names(coef(fit)))), "-x / (2 * I.x.2.)", vcov. = v)[1:2])
  )
}

# Splines: the analytic derivative of each basis function.
fit <- lm(y ~ bs(x, df = 6) * b, data)
basis <- bs(data$x, df = 6)
knots <- sort(c(rep(attr(basis, "Boundary.knots"), 4), attr(basis, "knots")))
rates <- splineDesign(knots, pmin(data$x, max(data$x) - 1e-12), derivs = 1)[, -1]
spline <- delta(c(0, colMeans(rates), 0, colMeans(rates * (data$b == "v"))), fit, vcov(fit))
jsonlite::write_json(list(cases = cases, spline = spline), "questions.json", auto_unbox = TRUE, digits = NA, na = "null")
