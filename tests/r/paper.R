# Makes paper.json from instruments.csv: Rscript tests/r/paper.R, from the top of the checkout.
# Needs emmeans and jsonlite.
suppressMessages(library(emmeans))
d <- read.csv("tests/r/instruments.csv")
plain <- lm(y ~ x + educ + sex + town, d)
within <- lm(y ~ x + educ + town + factor(firm), d, weights = w)
means <- function(m) as.data.frame(emmeans(m, "town"))[c("emmean", "SE", "lower.CL", "upper.CL")]
writeLines(jsonlite::toJSON(list(
  p_values = unname(coef(summary(plain))[, 4]),
  intervals = unname(rbind(confint(plain, "educ", 0.9), confint(within, "educ", 0.9))),
  intervals_95 = unname(rbind(confint(plain, "educ"), confint(within, "educ"))),
  first_stage_f = anova(lm(educ ~ x, d), lm(educ ~ x + near + sibs, d))$F[2],
  within_r_squared = 1 - deviance(within) / deviance(lm(y ~ factor(firm), d, weights = w)),
  response_mean = mean(d$y),
  aic = c(AIC(plain), AIC(within)),
  means = list(means(plain), means(lm(y ~ town, d[d$town != "b", ])))
), digits = 14, auto_unbox = TRUE), "tests/r/paper.json")
