"""Denies a Service of a forbidden type. Built from wit/ alone, with componentize-py."""

import json

from componentize_py_types import Err
from wit_world import exports
from wit_world.imports import log
from wit_world.imports.types import Request, Verdict

forbidden_types: list[str] = []


class Settings(exports.Settings):
    def configure(self, settings: bytes) -> None:
        match json.loads(settings):
            case {"forbid": [*types], **unknown} if not unknown:
                forbidden_types[:] = types
            case _:
                raise Err("expected {forbid: [TYPE, ...]}")


class Validator(exports.Validator):
    def validate(self, request: Request) -> Verdict:
        service = json.loads(request.object or b"{}")
        service_type = service.get("spec", {}).get("type", "ClusterIP")
        log.log(log.Level.DEBUG, f"the type is {service_type}")
        allowed = service_type not in forbidden_types
        return Verdict(
            allowed=allowed,
            message=None if allowed else f"spec.type must not be {service_type}",
            code=None,
            warnings=[],
            audit_annotations=[],
        )
