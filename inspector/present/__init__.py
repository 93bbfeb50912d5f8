"""Reports as HTML: the pieces that the tabs show, and the saved page made of them."""
