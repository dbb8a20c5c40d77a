# Writes random_slopes.csv and random_slopes.json. Run from this folder: Rscript random_slopes.R
suppressMessages({ library(lmerTest); library(jsonlite) })
set.seed(26)
n <- 240
d <- data.frame(
  even = rep(sprintf("s%02d", 1:24), each = 10), day = rep(0:9, 24),
  g = sample(LETTERS[1:16], n, TRUE, prob = (1:16)^1.2), h = sample(paste0("h", 1:9), n, TRUE),
  f = sample(c("p", "q", "r"), n, TRUE), x = round(rnorm(n), 3), v = round(rexp(n), 3), w = round(runif(n, 0.5, 3), 2)
)
d$school <- paste0("k", (as.integer(factor(d$even)) - 1) %/% 3)
draw <- function(levels, sd) rnorm(length(unique(levels)), 0, sd)[factor(levels)]
d$y <- with(d, round(
  3 + x + day / 2 + draw(even, 2) + draw(even, 0.4) * day + draw(school, 2) + draw(school, 0.5) * day + rnorm(n), 3
))
d$u <- with(d, round(
  x + draw(g, 1.5) + draw(g, 1) * x + draw(g, 0.8) * v + draw(paste(g, f), 1) + draw(h, 1) + draw(h, 0.7) * x + rnorm(n), 3
))
noise <- rnorm(n)
tamed <- noise - 0.9 * fitted(lm(noise ~ even * day, d))  # the levels differ less than noise would make them
d$tied <- with(d, round(draw(even, 1) * (1 - day / 3) + tamed, 3))
d$level <- with(d, round(draw(even, 1) + tamed, 3))
d$flat <- round(d$day + tamed, 3)
write.csv(d, "random_slopes.csv", row.names = FALSE, quote = FALSE)

tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-12, maxfun = 1e5), check.conv.singular = "ignore")
new <- d[c(1, 15, 40, 77), ]
new[4, c("even", "g", "h", "school")] <- "new"
described <- function(formula, ...) {
  fitted <- function(reml) suppressWarnings(do.call(lmer, list(as.formula(formula), d, REML = reml, control = tight, ...)))
  m <- fitted(TRUE)
  table <- coef(summary(m))
  spreads <- as.data.frame(VarCorr(m))
  list(
    estimate = I(table[, 1]), std_error = I(table[, 2]), df = I(table[, 3]), sigma = sigma(m),
    covariances = I(sort(head(spreads$vcov, -1))), criteria = c(logLik(m), AIC(m)),
    maximum = as.numeric(logLik(fitted(FALSE))), predictions = predict(m, new, allow.new.levels = TRUE),
    tests = I(anova(m, type = "I")$DenDF)
  )
}
formulas <- c(
  "y ~ day + (day | even)", "y ~ day + x + (day || even)", "y ~ day + (0 + day | even)", "y ~ x + (day | even)",
  "y ~ day + x + (day | school/even)", "y ~ day + (1 | even) + (day | school)",
  "u ~ x + f + (x | g)", "u ~ x + v + (x + v | g)", "u ~ x + f + (f | g)", "u ~ x + f + (0 + f | g) + (1 | h)",
  "u ~ x + (x + log(v) || g)", "u ~ x + f + (x | g) + (x | h)", "u ~ x + (x + v | h) + (1 | g) + (0 + x | g) + (1 | even)",
  "u ~ x + f + (1 | g) + (1 | h)",
  "tied ~ day + (day | even)", "level ~ day + (day || even)", "flat ~ day + (day | even)",
  "tied ~ day + x + (day | even) + (x | g) + (1 | school:f)", "u ~ x + (x + day | g)"
)
out <- list(fits = sapply(formulas, described, simplify = FALSE))
# bobyqa stops short on this one.
out$stuck <- as.numeric(logLik(suppressWarnings(lmer(tied ~ day + x + (day + x | even) + (1 | h), d, control = tight))))
out$weighted <- described("u ~ x + f + (x | g) + (x | h)", weights = d$w)
write_json(out, "random_slopes.json", digits = 10, auto_unbox = TRUE)
