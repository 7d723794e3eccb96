"""Words in the name of a log's column, as patterns for `says`. Each counts only if the column's values agree."""

QUANTITY = "qty|quantity|units|pieces|menge"
RETURNED = "returns?|returned|refund(ed)?|cancell?ed|voided"
VALUE = "value"
VAGUE_RATING = "score|overall|votes?|grade|note"
VERDICT = "liked?|recommend(ed|s)?|voted up|thumbs up|positive|relevant"
OUTCOME = "click(ed)?|label|target|outcome|y|response|reward|converted|conversion|purchased?|bought|watched"
VAGUE_EVENT = "type|kind|interaction|activity|feedback|status|state|event|action|orderstatus|transactiontype"
VAGUE_BASKETS = ("name", "order", "number", "id", "reference", "ref")
TIME = "dat|dt|date|day|time|ts|timestamp|datetime|at|on|when"
TIME_OF_EVENT = ("order(ed)?|purchased?|event|transaction|invoice|sale|placed", "created|added")
TIME_AFTERWARDS = (
    r"deliver\w*|ship\w*|dispatch\w*|fulfil\w*|paid|payment|approv\w*|due|estimated|update\w*|modif\w*|end|ended|"
    rf"complet\w*|expir\w*|load\w*|ingest\w*|export\w*|sync\w*|sent|received|processed|server|{RETURNED}"
)
TIME_OF_MEMBER = r"birth\w*|born|dob|sign ?up|signed|regist\w*|join\w*|since|releas\w*|publi\w*|launch\w*"
CODE = "id|ids|no|nr|number|code|key|uuid|phone|version|zip|sku|ean|upc|isbn|index|idx"
SUMMARY = "avg|average|mean|median|num|number|total|stock|inventory|available|min|max|per|pack|predicted"
SIGNED_MEASURE = (
    r"profit|margin|discount|lat\w*|lon\w*|lng|offset|zone|timezone|tz|delta|diff\w*|change|balance|temp\w*|stock|"
    "points|delay|days|age|rank|position"
)
# Columns that logs often have, whose small numbers or yes and no are not feedback.
CONTEXT = (
    rf"{CODE}|{SUMMARY}|{QUANTITY}|{SIGNED_MEASURE}|counts?|price|cost|amount|revenue|sales|tax\w*|fee|pct|percent|"
    r"line|lineitem|pos|slot|page|seq\w*|step|hour|day|dow|weekday|weekend|week|month|quarter|year|season|holiday|"
    r"size|length|duration|seconds|minutes|weight|device|mobile|platform|browser|os|channel|source|store|shop|region|"
    r"country|category|type|tier|level|segment|group|variant|test|gift|promo\w*|coupon|sale|campaign|ship\w*|delivery|"
    r"express|priority|payment|paid|installments|verified|new|first|repeat|reordered|returning|member|subscri\w*|"
    r"marketing|newsletter|guest|online|active|logged|spoiler|helpful\w*|useful|funny|cool|gender|sex|fold|split|train"
)
