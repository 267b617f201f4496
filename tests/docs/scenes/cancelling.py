def play(page):
    page.execute(page.block("interrupt=True"))
