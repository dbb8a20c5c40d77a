# Makes survey.csv and survey.json. Run it in this folder: Rscript survey.R
suppressMessages({library(survey); library(sandwich); library(quantreg)})
set.seed(1)
n <- 150
data <- data.frame(
  x = round(runif(n, 0, 4), 2), arm = sample(c("a", "b", "c"), n, TRUE), unit = sample(25, n, TRUE), z = round(rnorm(n), 2)
)
noise <- rnorm(n)
data$y <- round(with(data, 1 + x + (arm == "b") * x + noise), 3)
data$w <- round(300 * exp(0.5 * noise + 0.3 * data$x + rnorm(n, 0, 0.4)), 1)
data$count <- rpois(n, exp(0.3 * data$x + 0.3 * noise))
data$yes <- as.integer(data$y > 3.5)
data$amount <- round(exp(data$y / 4), 3)
write.csv(data, "survey.csv", row.names = FALSE)

families <- list(y = gaussian(), count = quasipoisson(), yes = quasibinomial(), amount = Gamma("log"))
designs <- list(rows = svydesign(~1, weights = ~w, data = data), units = svydesign(~unit, weights = ~w, data = data))
fits <- list()
for (response in names(families)) for (name in names(designs)) {
  fit <- svyglm(reformulate(c("x", "arm"), response), designs[[name]], family = families[[response]], epsilon = 1e-14)
  fits[[length(fits) + 1]] <- list(
    response = response, design = name, estimate = unname(coef(fit)), std_error = unname(SE(fit)), deviance = deviance(fit)
  )
}

rows <- designs$rows
crossed <- svyglm(y ~ x * arm, rows)
shares <- coef(svymean(~arm, rows))
slope <- svycontrast(crossed, c(x = 1, `x:armb` = shares[["armb"]], `x:armc` = shares[["armc"]]))
at_mean <- predict(crossed, data.frame(arm = c("a", "b", "c"), x = unname(coef(svymean(~x, rows)))))
plain <- lm(y ~ x + arm, data, weights = w)
rows <- update(rows, error = residuals(plain))
squares <- svymean(~I(error^2), rows)
sizes <- svymean(~abs(error), rows)
jsonlite::write_json(list(
  fits = fits,
  slope = c(coef(slope), SE(slope)), means = list(estimate = unname(coef(at_mean)), std_error = c(SE(at_mean))),
  interaction_f = drop(regTermTest(crossed, ~x:arm)$Ftest),
  hc1 = unname(sqrt(diag(vcovHC(plain, "HC1")))), clustered = unname(sqrt(diag(vcovCL(plain, data$unit, type = "HC1")))),
  r_squared = summary(plain)$r.squared, mean = unname(coef(svymean(~y, rows))),
  squared_error = c(coef(squares), SE(squares)), absolute_error = c(coef(sizes), SE(sizes)),
  median = unname(coef(rq(y ~ x + arm, data = data, weights = w)))
), "survey.json", auto_unbox = TRUE, digits = NA)
