"""What a file may ask of us. Each limit is far above real files, and docs/files.md lists them."""

MAX_JSON_BYTES = 100_000_000  # a safetensors header or index; the format's own limit
MAX_NPY_HEADER_BYTES = 100_000
MAX_GGUF_FLOATS = 1 << 24  # in one list of the metadata, such as a vocabulary's scores
MAX_NESTING = 100  # containers in a checkpoint, and folders
MAX_PICKLED_NAMES = 1000  # the classes and functions that a checkpoint names
MAX_RANK = 64  # numpy's own limit
MAX_UNPACKED_BYTES = 4 << 30  # a sparse or compressed tensor, when it is wanted whole
MAX_HDF5_SECONDS = 120  # to list an HDF5 file, or to read a few of its chunks
MAX_LINE_CHARACTERS = 64 << 20  # one row of a text table
