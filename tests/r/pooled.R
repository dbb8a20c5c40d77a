# Writes pooled.csv and pooled.json. Run from this folder: Rscript pooled.R
suppressMessages({ library(lmerTest); library(emmeans); library(clubSandwich); library(jsonlite) })
set.seed(11)
n <- 144
d <- data.frame(
  even = rep(letters[1:8], each = 18),
  g = sample(LETTERS[1:12], n, TRUE, prob = (1:12)^1.2),
  h = sample(paste0("h", 1:6), n, TRUE),
  f = sample(c("p", "q", "r"), n, TRUE),
  firm = sample(paste0("f", 1:5), n, TRUE),
  x = round(rnorm(n), 3), o = round(runif(n), 3), w = round(runif(n, 0.5, 3), 2), k = sample(1:3, n, TRUE)
)
draw <- function(levels, sd) rnorm(length(unique(levels)), 0, sd)[factor(levels)]
d$class <- paste0(d$even, rep(1:3, 48))
d$z <- round(draw(d$even, 1), 2)
d$arm <- c("u", "v", "w")[(as.integer(factor(d$even)) %% 3) + 1]
d$twice <- 2 * d$x
d$far <- d$x + 1e7
d$y <- with(d, round(
  3 + x + z / 2 + (f == "q") * (1 + x / 2) + draw(even, 1.5) + draw(class, 1) + draw(g, 1.2) + draw(h, 0.8) + rnorm(n), 3
))
noise <- rnorm(n)
d$flat <- round(d$x + noise - 0.9 * ave(noise, d$h) + draw(d$g, 1), 3)
write.csv(d, "pooled.csv", row.names = FALSE, quote = FALSE)

tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-12), check.conv.singular = "ignore")
new <- d[1:4, ]
new[4, c("even", "g", "h", "class")] <- "new"
described <- function(m) {
  table <- coef(summary(m))
  spreads <- as.data.frame(VarCorr(m))
  list(
    estimate = I(table[, 1]), std_error = I(table[, 2]), df = I(table[, 3]), p_value = I(table[, 5]),
    spreads = as.list(setNames(spreads$sdcor, spreads$grp)),
    effects = lapply(ranef(m), function(e) as.list(setNames(e[, 1], rownames(e)))),
    criteria = c(logLik(m), AIC(m), BIC(m)), predictions = predict(m, new, allow.new.levels = TRUE)
  )
}
fitted <- function(formula, ...) suppressMessages(do.call(lmer, list(as.formula(formula), d, control = tight, ...)))
formulas <- c(
  "y ~ 1 + (1 | even)", "y ~ x + z + (1 | even)", "y ~ x * f + (1 | g)", "y ~ x + offset(o) + (1 | g)",
  "y ~ 0 + x + (1 | g)", "y ~ x + z + (1 | even) + (1 | class)", "y ~ x + f + (1 | g) + (1 | h)",
  "y ~ x + z + (1 | g) + (1 | h) + (1 | even)", "y ~ x + twice + (1 | g)", "flat ~ x + (1 | h)",
  "flat ~ x + (1 | g) + (1 | h)"
)
out <- list(fits = sapply(formulas, function(f) described(fitted(f)), simplify = FALSE))
out$weighted <- described(fitted("y ~ x + z + (1 | even) + (1 | g)", weights = d$w))
out$firm <- described(fitted("y ~ x + z + firm + (1 | even)"))

m <- fitted("y ~ x * f + arm + (1 | even) + (1 | g)")
columns <- function(table, names) unname(as.list(as.data.frame(table)[names]))
out$anova <- sapply(c("I", "II", "III"), function(type) {
  columns(anova(m, type = type), c("Sum Sq", "NumDF", "DenDF", "F value", "Pr(>F)"))
}, simplify = FALSE)
picks <- diag(8)
out$estimate <- columns(contest1D(m, picks[2, ] + 2 * picks[5, ], confint = TRUE), c("Estimate", "Std. Error", "Pr(>|t|)", "lower"))
out$wald <- columns(contestMD(m, picks[5:6, ]), c("F value", "DenDF", "Pr(>F)"))
emm_options(lmer.df = "satterthwaite")
out$means <- columns(emmeans(m, "arm"), c("emmean", "SE", "lower.CL"))
out$pairs <- columns(summary(pairs(emmeans(m, "arm")), infer = TRUE), c("estimate", "SE", "p.value", "lower.CL"))
out$slopes <- columns(emtrends(m, "f", var = "x"), c("x.trend", "SE", "lower.CL"))

clustered <- function(formula) I(sqrt(diag(as.matrix(vcovCR(fitted(formula), cluster = d$even, type = "CR0")))))
out$CR0 <- sapply(
  c("y ~ x + z + (1 | even)", "y ~ x + z + (1 | even) + (1 | class)"), clustered, simplify = FALSE
)
# Twenty rows for 35 levels, with one spread thousands of times the noise.
few <- suppressWarnings(lmer(y ~ (1 | g) + (1 | h) + (1 | k), read.csv("pooled_tight.csv"), control = tight))
out$few_rows <- as.numeric(logLik(few))
write_json(out, "pooled.json", digits = I(10), auto_unbox = TRUE)
