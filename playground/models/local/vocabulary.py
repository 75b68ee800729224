"""A local model's chat template and token counts, both of which come from its server."""

import re
from collections.abc import Iterable
from functools import lru_cache

from playground.models.local.server import Server

Turns = list[dict[str, str]]
MAX_REMEMBERED_TEXTS = 512
_SMOLLM3_TEMPLATE = "Reasoning Mode: "
_NO_THINKING = "<think>\n\n</think>\n"


def defuse(text: str, control_tokens: Iterable[str]) -> str:
    """Breaks up control tokens such as <|im_end|>, so that text from a tool cannot start a new turn."""
    pattern = "|".join(map(re.escape, filter(None, control_tokens))) or r"(?!)"
    return re.sub(pattern, lambda token: f"{token[0][0]} {token[0][1:]}", text)


class Vocabulary:
    def __init__(self, server: Server) -> None:
        self._server = server
        self.window: int = server.ask("/v1/models")["data"][0]["meta"]["n_ctx_train"]
        self._smollm3 = _SMOLLM3_TEMPLATE in server.ask("/props")["chat_template"]
        self._read = lru_cache(MAX_REMEMBERED_TEXTS)(self._defused_and_counted)
        # What the template puts around each role's text is measured on a short conversation.
        talk = [{"role": role, "content": "a"} for role in ("system", "user", "assistant", "user")]
        two, three, four = (self.prompt_tokens(self.render(talk[:n], False)) - n for n in (2, 3, 4))
        self.frames = {"system": two - (four - three), "assistant": three - two, "user": four - three}
        self.opening_of_reply = self.prompt_tokens(self.render(talk[:2])) - 2 - two

    def render(self, turns: Turns, opening: bool = True) -> str:
        """Lays a conversation out as the model reads it. `opening` adds the start of its reply."""
        if self._smollm3:
            # Its own template writes today's date, and changes mode on words such as /think in the text.
            def start(role: str) -> str:
                return f"<|im_start|>{role}\n{_NO_THINKING * (role == 'assistant')}"

            said = "".join(f"{start(turn['role'])}{turn['content']}<|im_end|>\n" for turn in turns)
            return said + start("assistant") * opening
        options = {"add_generation_prompt": opening, "chat_template_kwargs": {"enable_thinking": False}}
        return str(self._server.ask("/apply-template", {"messages": turns} | options)["prompt"])

    def prompt_tokens(self, prompt: str) -> int:
        return len(self._server.ask("/tokenize", {"content": prompt, "add_special": True})["tokens"])

    def defused(self, text: str) -> str:
        return self._read(text)[0]

    def count(self, text: str) -> int:
        return self._read(text)[1]

    def _defused_and_counted(self, text: str) -> tuple[str, int]:
        def pieces(special: bool) -> list[str]:
            body = {"content": text, "parse_special": special, "with_pieces": True}
            return [str(token["piece"]) for token in self._server.ask("/tokenize", body)["tokens"]]

        if (read := pieces(True)) == (plain := pieces(False)):
            return text, len(read)
        # Of the pieces that only the first reading has, the control tokens are those that it keeps whole.
        text = defuse(text, filter(self._is_control, set(read) - set(plain)))
        return text, len(pieces(True))

    def _is_control(self, piece: str) -> bool:
        read, plain = (
            self._server.ask("/tokenize", {"content": piece, "parse_special": special})["tokens"]
            for special in (True, False)
        )
        return bool(read != plain)
