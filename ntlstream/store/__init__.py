"""A plant's state folder: one SQLite file, the Parquet archive and the bundles.

    database, migrations/, locks     open the SQLite file, and bring it to the latest format
    state                            the one transaction that stores the monitor's output
    chunks, archive, history         rows and scores: recent, sealed into Parquet, and both together
    late                             readings that missed their rows, which `history` lays over them
    alerts, outbox, score_feed       alerts, and what each channel has still to be sent
    journal, silences, verdicts      what operators did; `reviews` holds what they are asked
    incidents, similar, signatures   what each alert turned out to be, and which past ones are alike
    tokens                           people's tokens for the console, in files of their own
    registry                         the bundles, and which is active
    vitals, overview, rejections     how the plant is doing, and the input that was skipped
    backup, shared, copy_requests    copies of the folder, for users and for a group's workers

To seal a day is to move its rows from SQLite to an archive file. A function that takes `db` works
in the caller's transaction; one that takes only `config` opens the database itself.
"""
