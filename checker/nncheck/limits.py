"""Limits on input, which bound the checker's time and memory. docs/limits.md lists them."""

JSON_BYTES = 256 * 2**20
WEIGHT_BYTES = 4 * 2**30
DIGITS = 3800
DENOMINATOR_BITS = 2**14
EXPONENT = 400

LAYERS = 48
HEADS = 128
WIDTH = 2**16
VOCABULARY = 2**20
CONTEXT = 2**16
HEAD_RULES = 256
REUSED_ELEMENTS = 2**22
ATTENTION = 2**27
"""Layers * heads * (head width + 2) * length², which is what the keys of all prefixes take."""

DOMAIN_INPUTS = 2**26
DOMAIN_TOKENS = 2**31
INPUT_LENGTH = 1024
TEMPLATES = 4096
DOMAIN_CHOICES = 2**23
PROGRAM_LINES = 500
LINE_CHARACTERS = 2000
PROGRAM_DEPTH = 40
REGISTER_BITS = 256

CLAIMS = 64
MINIMALITY_EDGES = 16
LISTED_FAILURES = 100
PROOF_DEPTH = 200
PROOF_LEMMAS = 4096
PROOF_BITS = 2**16
EXACT_BITS = 2**17
JOBS = 256
REGIONS = 2**14

ELEMENTS = 2**24
CONNECTIONS = 2**28
ELEMENT_COST = 16
"""Each element of a tensor that a node makes counts as this many connections."""
CONSTANT_BITS = 4096
EXTERNAL_FILES = 4096
IMAGES = 10000
STEP_NUMBERS = 2**22
POINT_WORK = 2**26
"""Neurons that are back-substituted at a float32 point, times the connections."""
RECORD_BYTES = 2**23
OPEN_BRANCHES = 2**16
QUERY_BYTES = 2**26
QUERY_DEPTH = 100
INFLATED_BYTES = 2**28
BULK_BYTES = 2**40
STORED_ELEMENTS = 2**25
QUERY_TOKENS = 2**21
QUERY_TERMS = 2**22
"""Terms of all sums and products that are worked out while a query is read."""

PREMISES = 1024
CONTRACT_LINES = 2**16
CONTRACT_DEPTH = 40
WRITTEN_WEIGHTS = 2**20
PIECES = 256
ALPHABET = 4096
SEQUENCE = 2**20
PROGRAM_TERMS = 2**23
RUN_CHARACTERS = 2**29
"""The tokens of an input on which programs differ, times the characters of both."""
LISTED_DECISIONS = 4096
SINGLE_CUTS = 16
"""With more program heads, `load_bearing` does not also cut each alone."""
HEAD_CONSTANTS = 2**20
PIECE_CHARACTERS = 1024
SHOWN_BYTES = 2**13
