"""Prior families: each fits G to weighted rows, and knows nothing of their kind."""
