"""The sizes past which model text is refused at once. All lie well above real use."""

MAX_CHARACTERS = 200_000  # of one stage's text
MAX_NESTING = 100  # operations inside one another; a sum or a product counts once, however long
MAX_PARAMETERS = 10_000
MAX_NESTED_LAWS = 100  # distributions that one distribution is built from
MAX_PRODUCTS = 10_000  # terms that a formula's interactions multiply out to, repeats included
MAX_INTERACTING_FACTORS = 7
MAX_DENSE_COLUMNS = 300  # of a spline or of contrasts other than treatment; levels of an expression
