"""A report in the browser, read as its user would: by the pixels, the pointer and the text."""

import json
import re

from browser import run_shardplan, set_theme, set_window

DATA = re.compile(r'(?<=type="application/json">).*?(?=</script>)', re.DOTALL)

# Reads a copy, since Chromium warns of a canvas that is read more than once.
READ_PIXELS = """
function readPixels(canvas) {
  const pen = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
  pen.drawImage(canvas, 0, 0);
  return new Uint32Array(pen.getImageData(0, 0, canvas.width, canvas.height).data.buffer);
}
"""

# Finds the pixels that have the chosen device's color, points at them, and returns their ranks.
LIT_RANKS = """
const map = document.getElementById("device-map");
const box = map.getBoundingClientRect();
const ring = document.getElementById("device-cursor").getBoundingClientRect();
const pixels = readPixels(map);
const at = (x, y) => pixels[Math.floor(y) * map.width + Math.floor(x)];
const aboveLabel = ring.width > 20 ? ring.width / 3 : 0;
const color = at(ring.x + ring.width / 2 - box.x, ring.y + ring.width / 2 - aboveLabel - box.y);
const ranks = new Set();
const stride = Math.max(3, Math.floor(ring.width / 3));
for (let y = 1; y < map.height; y += stride) {
  for (let x = 1; x < map.width; x += stride) {
    if (at(x, y) !== color) continue;
    map.dispatchEvent(new PointerEvent("pointermove", {clientX: box.x + x, clientY: box.y + y}));
    ranks.add(document.getElementById("rank").valueAsNumber);
  }
}
map.dispatchEvent(new PointerEvent("pointerleave"));
return [...ranks].sort((a, b) => a - b);
"""

FACTS = """
return Object.fromEntries([...document.querySelectorAll("#device-facts dt")].map(
  (term) => [term.textContent, term.nextElementSibling.innerText]));
"""

# How many of a canvas's pixels have one of the theme's colors.
PIXELS_OF = """
const [id, name] = arguments;
const hex = getComputedStyle(document.body).getPropertyValue("--" + name).trim();
const rgba = [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
const color = new Uint32Array(Uint8Array.from([...rgba, 255]).buffer)[0];
return readPixels(document.getElementById(id)).filter((pixel) => pixel === color).length;
"""


def explanation_in(path):
    return json.loads(DATA.search(path.read_text())[0])


def with_explanation(path, explanation, copy):
    copy.write_text(DATA.sub(lambda _: json.dumps(explanation), path.read_text(), count=1))
    return copy


def groups_of(matrix, *flags):
    """What `shardplan groups` says of a plan's device matrix."""
    mesh = ",".join(f"{axis['name']}={axis['size']}" for axis in matrix["axes"])
    order = ["--devices", ",".join(map(str, matrix["devices"]))] if matrix["devices"] else []
    return json.loads(run_shardplan("groups", "--mesh", mesh, *order, *flags, "--json"))


class Reader:
    def __init__(self, browser):
        self.browser = browser
        self.opened = set()

    def open(self, path, theme="light", width=1280):
        set_theme(self.browser, theme)
        set_window(self.browser, width, 900)
        self.opened.add(path.as_uri())
        self.browser.get(path.as_uri())

    def run(self, script, *arguments):
        return self.browser.execute_script(script, *arguments)

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        return self.run(
            "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)",
            selector,
        )

    def press(self, selector, index):
        self.run("document.querySelectorAll(arguments[0])[arguments[1]].click()", selector, index)

    def choose_axis(self, name):
        self.press("#axes button", self.texts("#axes button").index(name))

    def enter(self, selector, value, event="input"):
        self.run(
            "const field = document.querySelector(arguments[0]);"
            "field[field.tagName === 'SELECT' ? 'selectedIndex' : 'value'] = arguments[1];"
            "field.dispatchEvent(new Event(arguments[2]))",
            selector,
            value,
            event,
        )

    def choose_block(self, index):
        self.enter("#blocks", index, "change")

    def facts(self, rank):
        self.enter("#rank", rank)
        return self.run(FACTS)

    def lit_with(self, rank):
        self.enter("#rank", rank)
        return self.run(READ_PIXELS + LIT_RANKS)

    def pixels_of(self, canvas, color):
        return self.run(READ_PIXELS + PIXELS_OF, canvas, color)

    def complaints(self):
        """The console's errors and warnings since the last call."""
        log = self.browser.get_log("browser")
        return [entry["message"] for entry in log if entry["level"] in ("SEVERE", "WARNING")]

    def other_requests(self):
        """Those since the last call, but for the opened files themselves."""
        events = [
            json.loads(entry["message"])["message"] for entry in self.browser.get_log("performance")
        ]
        sent = [event for event in events if event["method"] == "Network.requestWillBeSent"]
        urls = {
            event["params"]["request"]["url"]
            for event in sent
            if event["params"]["documentURL"] in self.opened
        }
        assert urls >= self.opened, "the log misses requests"
        return urls - self.opened
