"""Any span of the stored history, thinned quickly enough for a page.

buckets     a stretch of rows as the extremes of equal steps of time
thinning    stored rows into buckets, with their expected ranges
summaries   buckets that are kept in files, so that a long span needs few rows read
view        what a chart takes; `download` is the same as CSV
"""
