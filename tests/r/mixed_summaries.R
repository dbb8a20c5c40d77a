# Writes mixed_summaries.json from the table of random_slopes.R. Run from this folder: Rscript mixed_summaries.R
suppressMessages({ library(lmerTest); library(emmeans); library(jsonlite) })
d <- read.csv("random_slopes.csv")
tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-12, maxfun = 1e5), check.conv.singular = "ignore")
fitted <- function(formula, ...) {
  if (!grepl("|", formula, fixed = TRUE)) return(do.call(lm, list(as.formula(formula), quote(d), ...)))
  suppressWarnings(do.call(lmer, list(as.formula(formula), quote(d), control = tight, ...)))
}

# Nakagawa and Schielzeth's shares, with Johnson's mean of z'Σz for each random term.
shares <- function(formula) {
  m <- fitted(formula)
  random <- sum(getME(m, "A")^2) * sigma(m)^2 / nrow(d)
  fixed <- var(as.vector(getME(m, "X") %*% fixef(m)))
  total <- fixed + random + sigma(m)^2
  list(marginal_r_squared = fixed / total, conditional_r_squared = (fixed + random) / total, icc = random / (random + sigma(m)^2))
}
formulas <- c(
  "y ~ day + (1 | even)", "u ~ x + f + (1 | g) + (1 | h)", "y ~ day + (day | even)", "y ~ day + x + (day || even)",
  "u ~ x + f + (x | g) + (x | h)", "y ~ 1 + (0 + day | even)"
)
out <- list(shares = sapply(formulas, shares, simplify = FALSE))

ratios <- function(formulas, ...) {
  models <- lapply(formulas, function(f) if (grepl("|", f, fixed = TRUE)) fitted(f, REML = FALSE, ...) else fitted(f, ...))
  log_lik <- lapply(models, logLik)
  df <- diff(sapply(log_lik, attr, "df"))
  statistic <- 2 * diff(unlist(log_lik))
  list(
    formulas = formulas, log_lik = unlist(log_lik), aic = sapply(models, AIC), bic = sapply(models, BIC),
    df = I(df), statistic = I(statistic), p_value = I(pchisq(statistic, df, lower.tail = FALSE))
  )
}
out$ratios <- list(
  ratios(c("y ~ x", "y ~ x + (1 | even)", "y ~ x + day + (1 | even)", "y ~ x + day + (day || even)", "y ~ x + day + (day | even)")),
  ratios(c("u ~ x + (1 | g)", "u ~ x + (1 | g) + (1 | h)", "u ~ x + f + (1 | g) + (1 | h)", "u ~ x + f + (x | g) + (1 | h)"))
)
out$weighted <- ratios(c("u ~ x", "u ~ x + (x | g)", "u ~ x + v + (x | g)"), weights = d$w)

m <- fitted("u ~ x * f + (x | g) + (1 | h)")
columns <- function(table, names) unname(as.list(as.data.frame(table)[names]))
emm_options(lmer.df = "satterthwaite")
out$asked <- list(
  spreads = unname(attr(VarCorr(m)$g, "stddev")), correlation = attr(VarCorr(m)$g, "correlation")[1, 2],
  effects = unname(as.list(ranef(m)$g)),
  anova = columns(anova(m, type = "III"), c("DenDF", "F value", "Pr(>F)")),
  means = columns(emmeans(m, "f"), c("emmean", "SE", "lower.CL")),
  trends = columns(emtrends(m, "f", var = "x"), c("x.trend", "SE", "lower.CL")),
  population = unname(predict(m, d[1:4, ], re.form = NA))
)
write_json(out, "mixed_summaries.json", digits = 10, auto_unbox = TRUE)
