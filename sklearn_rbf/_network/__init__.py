"""The fitted object: input map, hidden layer, tail, and networks made of them."""
