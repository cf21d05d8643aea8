# Run by joint.py: TAM's fit of a normal G to answers to fixed 2PL items.
suppressMessages(library(TAM))
paths <- commandArgs(trailingOnly = TRUE)
request <- jsonlite::read_json(paths[1], simplifyVector = TRUE)
answers <- request$answers
items <- as.data.frame(request$items)
# The slopes go in Q: given as B beside a Q of 0 and 1, they are not used for the EAPs.
Q <- outer(items$trait, sort(unique(items$trait)), "==") * items$a
fixed <- cbind(seq_len(nrow(items)), items$a * items$b)
# Past three traits the product grid is too large, so the nodes are quasi-random.
control <- list(progress = FALSE, snodes = if (ncol(Q) > 3) 2000 else 0)
time <- system.time(
  fit <- tam.mml(answers, Q = Q, xsi.fixed = fixed, beta.fixed = FALSE, control = control)
)
reply <- list(
  eap = unname(as.matrix(fit$person[, grep("^EAP", names(fit$person))])),
  cov = unname(fit$variance),
  seconds = time[["user.self"]] + time[["sys.self"]]
)
jsonlite::write_json(reply, paths[2], auto_unbox = TRUE, digits = 8)
