# Run by exported_priors.py. Without snippets, it calibrates the items and writes their table as
# the program exports it. With snippets, it runs each on that model and returns EAPs and SDs.
paths <- commandArgs(trailingOnly = TRUE)
request <- jsonlite::read_json(paths[1], simplifyVector = TRUE)
setwd(request$folder)
invisible(loadNamespace(request$program))

calibrate <- function(responses, type) {
  if (request$program == "mirt") {
    return(mirt::mirt(responses, 1, itemtype = type, verbose = FALSE))
  }
  switch(type,
    PCM = TAM::tam.mml(responses, verbose = FALSE),
    "3PL" = TAM::tam.mml.3pl(responses, guess = rep(0.15, ncol(responses)), verbose = FALSE),
    TAM::tam.mml.2pl(responses, irtmodel = type, verbose = FALSE)
  )
}

run_snippet <- function(snippet) {
  mod <- readRDS("model.rds")
  eval(parse(text = snippet))
  as.matrix(scores[, ncol(scores) - 1:0]) # both programs put the EAP and its SD last
}

if (is.null(request$snippets)) {
  mod <- calibrate(read.csv("responses.csv"), request$type)
  saveRDS(mod, "model.rds")
  write.csv(if (isS4(mod)) mirt::coef(mod, simplify = TRUE)$items else mod$item, "items.csv")
}
jsonlite::write_json(lapply(unname(request$snippets), run_snippet), paths[2], digits = NA)
