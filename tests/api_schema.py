"""Checks the API's answers against the description that the daemon serves."""

import re

from jsonschema import Draft202012Validator


class Description:
    def __init__(self, openapi):
        self._openapi = openapi
        for schema in openapi["components"]["schemas"].values():
            schema["additionalProperties"] = False  # so that a key that is not described fails
        self.unseen = {(m, path) for path, methods in openapi["paths"].items() for m in methods}

    def check(self, method, path, status, answer, kind="application/json"):
        method, path = method.lower(), path.partition("?")[0]
        (template,) = (
            each
            for each, methods in self._openapi["paths"].items()
            if method in methods and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", each), path)
        )
        responses = self._openapi["paths"][template][method]["responses"]
        schema = responses.get(str(status), responses["default"])["content"][kind]
        whole = schema["schema"] | {"components": self._openapi["components"]}
        Draft202012Validator(whole).validate(answer)
        if status == 200:
            self.unseen.discard((method, template))
