# Writes split_plot.json from comparisons.csv. Run from this folder: Rscript split_plot.R
suppressMessages({ library(emmeans); library(lmerTest); library(jsonlite) })
emm_options(lmer.df = "satterthwaite")
d <- read.csv("comparisons.csv", stringsAsFactors = TRUE)
d$y <- d$y + sin(d$firm * as.integer(d$a))  # each plot's own effect
tight <- lmerControl(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-12))
grid <- emmeans(lmer(y ~ a + x + (1 | firm/a), d, control = tight), ~a)
shown <- function(grid) {
  table <- summary(grid, infer = TRUE)
  list(estimate = table[[2]], std_error = table$SE, conf_low = table$lower.CL, p_value = table$p.value)
}
found <- list(means = grid, pairs = pairs(grid), slopes = contrast(grid, "trt.vs.ctrl", adjust = "none"))
write_json(lapply(found, shown), "split_plot.json", digits = 12)
