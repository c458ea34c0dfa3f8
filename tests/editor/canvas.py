"""The editor's page, in the words of someone using it."""


class Canvas:
    def __init__(self, page):
        self.page = page
        self.units = page.locator(".react-flow__node")
        self.links = page.locator(".react-flow__edge")
        self.form = page.get_by_role("complementary", name="Settings")
        self.dialog = page.get_by_role("dialog")
        self.panel = page.get_by_role("tabpanel")
        self.toast = page.locator(".toast")
        self.phase = page.get_by_role("status", name="Run")

    def unit(self, name):
        return self.page.locator(f'.react-flow__node[data-id="{name}"]')

    def link(self, text):
        return self.page.locator(f'.react-flow__edge[data-id="{text}"]')

    def port(self, side, name):
        unit, port = name.split(".")
        return self.unit(unit).locator(f'.{side} [data-handleid="{port}"]')

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def click(self, name):
        self.page.get_by_role("button", name=name, exact=True).last.click()

    def tab(self, name):
        self.page.get_by_role("tab", name=name).click()

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def drag_in(self, unit_type, x, y):
        entry = self.page.get_by_role("navigation").get_by_role(
            "button", name=unit_type, exact=True
        )
        entry.drag_to(self.page.locator(".react-flow__pane"), target_position={"x": x, "y": y})

    def draw_link(self, output, into):
        self.port("outputs", output).drag_to(self.port("inputs", into), steps=4)

    def select(self, name, **how):
        self.unit(name).locator("strong").click(**how)

    def select_by_dragging_over_all(self):
        pane, mouse = self.page.locator(".react-flow__pane").bounding_box(), self.page.mouse
        mouse.move(pane["x"] + 5, pane["y"] + 5)
        self.page.keyboard.down("Shift")
        self.page.locator(".react-flow__pane.selection").wait_for()
        mouse.down()
        mouse.move(pane["x"] + pane["width"] - 45, pane["y"] + pane["height"] - 45, steps=4)
        mouse.up()
        self.page.keyboard.up("Shift")

    def open_form(self, name):
        self.unit(name).locator("strong").dblclick()

    def apply(self):
        # The button is enabled once the Run before it has its answer, which must not pass for this.
        self.page.get_by_role("button", name="Apply", exact=True).last.click(trial=True)
        with self.page.expect_response("**/run") as answer:
            self.click("Apply")
        return answer.value

    def save(self):
        with self.page.expect_response(lambda response: response.request.method == "PUT"):
            self.click("Save")

    def drop_file(self, name, text):
        carrying = self.page.evaluate_handle(
            """([name, text]) => {
                const transfer = new DataTransfer();
                transfer.items.add(new File([text], name));
                return transfer;
            }""",
            [name, text],
        )
        self.page.dispatch_event(".react-flow__pane", "drop", {"dataTransfer": carrying})
