"""What a column's name suggests about it."""

import re

_WORD_START = r"(?:^|[\W_]|(?<=[a-z])(?=[A-Z]))"
KEY_NAME = re.compile(
    rf"{_WORD_START}(?i:(?:user|customer|client|order|account|product|item|patient|store|g?u?u)?id)$|^(?i:id[\W_])"
)
ID_NAME = re.compile(
    rf"{KEY_NAME.pattern}|{_WORD_START}(?i:index|idx|row(?:num|number|no|id)?|n[or]\.?|key)$|^Unnamed: \d+$|#$"
)
SERIAL_NAME = re.compile(r"num(?:ber)?$", re.IGNORECASE)
PERSON_NAME = re.compile(r"name$", re.IGNORECASE)
PROSE_NAME = re.compile(r"descr|title|subject|headline|memo|comment|text|note|message|review|summary", re.IGNORECASE)
DATE_NAME = re.compile(rf"{_WORD_START}(?i:date|datetime|time_?stamp)$")
TIME_NAME = re.compile(
    rf"{_WORD_START}(?i:(?:unix|date)?time(?:stamp)?|date|epoch|ts|at|created|updated)(?:$|[\W_A-Z])"
)
RANK_NAME = re.compile(r"rank|score|position|place|percentile|priority", re.IGNORECASE)
DAY_NAME = re.compile(rf"{_WORD_START}(?i:date|datum|fecha|dob|birthday|expiry)(?:$|[\W_A-Z])|_on$")
RUNNING_TOTAL_NAME = re.compile(r"to[\W_]?date|since|days|spent", re.IGNORECASE)
CODE_NAME = re.compile(r"code|zip|post|plz|fips|phone|sku|state|county|region|dep(?:t|art)", re.IGNORECASE)
SPAN_NAME = re.compile(r"duration|elapsed|length|lap|wait|delay|runtime|spent|taken|finish|pace|stay", re.IGNORECASE)
