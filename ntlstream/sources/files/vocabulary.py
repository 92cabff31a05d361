"""The words by which exports say what a column or a line is, in the languages met most often.

They are evidence beside a table's shape. A word that is missing here leads to a question or to a
column that is reported as left out.
"""

import re


class Words:
    """`words` stand alone, in any case. `parts` may also stand inside a longer word.

    Those that count `only` as a whole name are common words in other names.
    """

    def __init__(self, words: str, parts: str = "", only: str = "") -> None:
        whole, inside, lone = ("|".join(each.split()) or "(?!)" for each in (words, parts, only))
        self._one = re.compile(rf"\b(?:{whole})\b|{inside}|^(?:{lone})$")
        self._any = re.compile(rf"{whole}|{inside}|{lone}")

    def in_(self, name: str) -> bool:
        return bool(self._one.search(" ".join(words_of(name))))

    def are(self, name: str, *others: "Words") -> bool:
        """Whether the name has one of these words, and besides only those of `others`."""
        words = words_of(re.sub(r"(?<=.)[(\[].*", "", name))
        known = [[bool(kind._any.fullmatch(word)) for kind in (self, *others)] for word in words]
        return all(map(any, known)) and any(each[0] for each in known)


def words_of(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name[:300])
    return re.findall(r"[^\W\d]+", spaced.casefold())


TIME = Words(
    "time times date datetime timestamps? stamp ts datum tijd tid czas čas data fecha hora heure "
    "ora horodatage tiempo temps tempo дата время",
    r"\w*zeit\w* 日時 日付 時刻 時間 时间 日期 시간 일시",
)
START = Words(
    r"start\w* begin\w* began from since onset von anfang d[eé]but desde in[ií]cio "
    "inizio начало",
    "開始 开始",
    only="ab du de dal van od",
)
END = Words(
    r"end ended ende end(time|date|zeit|datum)\w* to until till stop stopped finish(ed)? bis fin "
    "hasta fim fine eind(e|tijd)? конец окончание",
    "終了 结束",
    only="au à al tot do",
)
ZONE = Words("tz timezone zone zeitzone fuseau fuso huso zona offset", "タイムゾーン 时区")
ELAPSED = Words(
    "elapsed rel relative offset x t s sec secs seconds sekunden ms min minutes hours", "経過"
)
MILLISECONDS = Words("millitm ms msec millis millisec milliseconds? millisekunden")
# Names that say nothing of what was measured.
VALUE = Words(
    "values? val v y readings? measurement measured result state data mess?wert istwert wert "
    "valeur mesure valor medida valore waarde värde verdi wartość hodnota значение "
    "値 測定値 值 数值"
)
QUALITY = Words(
    "(data)?quality(code)? statuscode validity qc qualität güte qualité calidad qualità qualidade "
    "kwaliteit качество",
    "品質 质量",
)
STATUS = Words("status flags? zustand statut état estado stato статус", "状態 状态")
# What readings belong to.
OWNER = Words(
    "device asset machine equipment site plant station location host logger serial sn sensor "
    "turbine inverter meter unit tag point datapoint entity item channel signal variable metric "
    "parameter node probe history gerät anlage maschine standort messstelle messpunkt datenpunkt "
    "kanal zähler einheit seriennummer capteur appareil équipement voie dispositivo equipo "
    "estación sensore impianto датчик устройство 機器 装置 地点 设备"
)
IDENTIFIER = Words(r"id name key index idx no nr num number code path nom nombre nome имя 名")
# What describes a row, and names no device.
REMARK = Words(
    "comments? notes? remarks? description event message text flags? marker status mode state "
    "phase step shift batch lot recipe product grade operator user alarm label kommentar bemerkung "
    "betriebsart schicht charge commentaire remarque comentario observaciones",
    "備考 备注",
)
ROW_NUMBER = Words("record rec recno row line index no nr seq sequence scan sample id number lfd")
SUMMARY = Words(
    r"totals? sum min(imum)? max(imum)? mean average avg median count std\w* records rows summe "
    "gesamt mittel(wert)? durchschnitt anzahl somme moyenne promedio media suma итого",
    "合計 平均 最大 最小",
)
MISSING = Words("missing nodata invalid fill bad error fehlwert manquante", "欠測")

_UNIT = (
    "(?:[µμumcdhkMG]?(?:Wh?|VAr?h?|varh?|V|A|Hz|Pa|bar[ag]?|g|m|[lL]|s|S|J|N|Nm|Ω|[oO]hm|mol)"
    "|[°º] ?[CFK]?|℃|℉|deg ?[CF]?|[CF]|%(?: ?(?:RH|rH|rF))?|‰|pp[mbt]|psi[ag]?|rpm|RPM|U|min|h|d|t"
    "|gpm|GPM|cfm|CFM|gal|ft|in|lbs?|mph|dBA?|dBm|lux|lx|NTU|FNU|pH|mmHg|in[hH]g|inH2O|in/wc|Nm)"
    r"(?:\^?[23²³])?"
)
UNIT = re.compile(rf"(?:{_UNIT}|1(?=/))(?:[/·]{_UNIT}){{0,2}}")
