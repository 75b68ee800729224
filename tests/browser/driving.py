"""What a person does on the page."""

from playwright.sync_api import Error, expect

TABS = ("Playground", "Runs", "Compare", "Experiments")


def painted(field):
    """Return a field of the form that has just appeared, once a person could see it.

    Gradio sets a new field's value again in the frame that first paints it, and Playwright can type sooner.
    """
    field.wait_for()
    field.evaluate("async () => { for (const _ of [1, 2]) await new Promise(requestAnimationFrame) }")
    return field


def pick(page, label, option):
    painted(page.get_by_label(label, exact=True)).click()
    page.get_by_role("option", name=option).click()


def settle(page):
    """Wait until the screen is drawn, and the form has its settings if it is in view."""
    expect(page.locator(".screen:visible .pg > *").first).to_be_attached(timeout=60_000)
    expect(page.locator("#form-panel[aria-busy=true]:visible")).to_have_count(0, timeout=60_000)


def tab(page, name):
    """Open a tab, or a screen of the More menu. The Playground tab brings back the form."""
    if name in TABS:
        page.get_by_role("tab", name=name, exact=True).click()
    else:
        page.get_by_role("button", name="More screens").click()
        page.locator("#more-menu").get_by_role("link", name=name).click()
    settle(page)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def show_view(page, name):
    page.locator(".pg-run").get_by_label("View", exact=True).select_option(name)


def act(page, name):
    """Pick from the Actions menu of the open run, or of the ticked ones."""
    press(page, "Actions")
    page.locator(".dropdown:popover-open").get_by_role("button", name=name, exact=True).click()


def badge(page):
    return page.locator(".pg-run .summary .badge")


def step(page, number):
    return page.locator(f'.pg-run [data-step="{number}"]')


def detail(page, number):
    return page.locator(f'.pg-run [data-detail="{number}"]')


def point_at(page, locator):
    """With the mouse: plotly listens on a layer above what it draws."""
    for tries_left in range(5, -1, -1):  # A plot that is drawn again moves, and forgets the mouse.
        try:
            box = locator.evaluate("(node) => node.getBoundingClientRect().toJSON()")
            # In one jump: plotly throttles hovering, and would click what the mouse passed on its way.
            x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
            page.mouse.move(x - 1, y)
            page.mouse.move(x, y)
            page.locator(".hovertext").first.wait_for(timeout=8000)
            break
        except Error:
            if not tries_left:
                raise
            page.mouse.move(0, 0)


def click_on(page, locator):
    point_at(page, locator)
    page.mouse.down()
    # Held as long as a person would: plotly drops a click that ends within 50 ms of its throttled hover.
    page.evaluate("async () => { for (const _ of [1, 2]) await new Promise((done) => setTimeout(done, 60)) }")
    page.mouse.up()
