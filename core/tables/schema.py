"""What all tables share."""

from sqlalchemy import BigInteger, Integer, MetaData

metadata = MetaData()
# SQLite numbers rows by itself only in a column declared INTEGER, which there has 64 bits too.
SERIAL = BigInteger().with_variant(Integer, "sqlite")
