"""Caches what moto works out again for each request, which is a fifth of a story's time."""

from functools import cache


@cache
def speed_up():
    from moto.core import responses
    from moto.sqs import models as sqs

    responses.method_names_from_class = cache(responses.method_names_from_class)
    responses.camelcase_to_underscores = cache(responses.camelcase_to_underscores)
    sqs.camelcase_to_underscores = responses.camelcase_to_underscores
    find_action = responses.BaseResponse._get_action

    def action(self):
        if "_action" not in vars(self):
            self._action = find_action(self)
        return self._action

    responses.BaseResponse._get_action = action
