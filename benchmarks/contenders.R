# The R peers. Run by compare.py; prints the seconds and a number to compare.
args <- commandArgs(trailingOnly = TRUE)
values <- readBin(args[1], "double", file.size(args[1]) / 8)
data <- as.data.frame(matrix(values, ncol = as.integer(args[2]), byrow = TRUE))
y <- data$V1
data$V1 <- NULL

neighbours <- function(replace) {
  w <- MatchIt::matchit(V2 ~ ., data, link = "linear.logit", replace = replace)$weights
  treated <- data$V2 == 1
  weighted.mean(y[treated], w[treated]) - weighted.mean(y[!treated], w[!treated])
}
jobs <- list(
  matchit = function() neighbours(TRUE),
  matchit_without = function() neighbours(FALSE),
  mahalanobis = function() Matching::Match(y, data$V2, data[-1], Weight = 2)$est[1],
  kernsmooth = function() {
    fit <- KernSmooth::locpoly(data$V2, y, bandwidth = KernSmooth::dpill(data$V2, y))
    approx(fit$x, fit$y, 0.5)$y
  }
)
times <- c()
while (sum(times) < 3 || (length(times) < 2 && times[1] < 10)) {
  times <- c(times, system.time(answer <- jobs[[args[3]]]())[["elapsed"]])
}
cat(min(times), format(answer, digits = 15), "\n")
