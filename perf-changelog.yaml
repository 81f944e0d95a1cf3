# Changes that can move performance, oldest first. "tokendyno changelog add" appends one.
