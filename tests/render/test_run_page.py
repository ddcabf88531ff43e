import pytest

from tests.render.browser import evaluate, needs_browser
from tests.run.records import SAMPLE, record, summary
from tests.support import tfcheck

pytestmark = needs_browser

HOSTILE = """</title></svg></style>"'><img src=x onerror="document.title='run'"><script>document.title='run'</script>"""
LAYOUT = """({
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  plots: all("svg").length,
  cut: all("svg").flatMap(svg => all("text", svg).filter(text =>
    box(text).left < box(svg).left - 1 || box(text).right > box(svg).right + 1 || box(text).top < box(svg).top - 1
  )).map(text => text.textContent),
  colliding: all("svg").flatMap(svg => all("text", svg).flatMap((a, i, texts) => texts.slice(i + 1).filter(b =>
    Math.min(box(a).right, box(b).right) - Math.max(box(a).left, box(b).left) > 1 &&
    Math.min(box(a).bottom, box(b).bottom) - Math.max(box(a).top, box(b).top) > 2
  ).map(b => [a.textContent, b.textContent]))),
})"""


def page_of(folder, tmp_path):
    page = tmp_path / "run.html"
    assert tfcheck("report", folder, "--html", page).stderr == ""
    return page


def test_a_real_runs_page(tmp_path):
    seen = evaluate(
        page_of(SAMPLE, tmp_path),
        """({
          verdict: all(".tf-verdict")[0].innerText,
          codes: all(".tf-finding code").map(code => code.innerText),
          fetched: frames[0].performance.getEntriesByType("resource").length,
          plots: all("figure").map(figure => ({
            title: all("b", figure)[0].innerText,
            marks: all("g text", figure).map(text => text.textContent),
            drawn: all(".tf-curve path", figure).every(path => path.getTotalLength() > 20),
          })),
          psnr: all("circle", all("figure")[3]).map(dot => box(dot).top),
          baseline: box(all(".tf-baseline path")[0]).top,
          recovery: box(all(".tf-recovery path")[0]).left,
          mse: box(all(".tf-line")[0]).toJSON(),
        })""",
    )
    assert seen["verdict"] == "no errors found, 2 warnings, 1 note"
    assert seen["codes"] == ["step-total-wrong", "epoch-total-wrong", "oom-recovered"]
    assert seen["fetched"] == 0
    titles = [plot["title"].split(",")[0] for plot in seen["plots"]]
    assert titles == ["mse", "g_loss", "d_loss", "PSNR", "Step time", "Host memory"]
    assert all(plot["drawn"] and plot["marks"] == ["phase 1", "phase 2", "recovered (exact)"] for plot in seen["plots"])
    assert seen["psnr"][0] > seen["baseline"] > seen["psnr"][-1]  # it begins below bicubic, and ends above
    # mse has readings from step 1 to step 70, and memory ran out at step 61.
    assert (seen["recovery"] - seen["mse"]["left"]) / seen["mse"]["width"] == pytest.approx(60 / 69, abs=0.005)


@pytest.mark.parametrize("width", [360, 1100])
def test_a_crowded_run_stays_legible(tmp_path, width):
    steps, phase = range(0, 10_000_001, 20_000), summary()["facts"]["phases"][0]
    series = {
        "loss": [[step, None if step > 9e6 else 10 ** (step / 3e5 - 9)] for step in steps],
        "d_loss": [[step, -123456.7 - step / 1e7] for step in steps],
        "g_loss_" + "with_a_long_name_" * 9: [[step, 1e-7 + step * 1e-16] for step in steps],
    }
    phases = [{**phase, "number": number, "first_step": number * 99_000} for number in range(1, 101)]
    recoveries = [{"result": "approximate", "step": step} for step in (0, 1, 5_000_000, 9_999_999, 10_000_000)]
    record(tmp_path / "run", steps=steps[-1], series=series, phases=phases, recoveries=recoveries)
    layout = evaluate(page_of(tmp_path / "run", tmp_path), LAYOUT, width)
    assert layout == {"overflow": 0, "plots": 5, "cut": [], "colliding": []}


def test_text_from_the_script_stays_text(tmp_path):
    document = summary()
    document["findings"][0]["evidence"] = document["facts"]["phases"][0]["where"] = HOSTILE
    series = {f"{kind} {HOSTILE}": [[1, 1.0], [2, None]] for kind in ("loss", "psnr", "other")}
    recoveries = [{"result": HOSTILE, "step": 1}]
    record(tmp_path / "run", document, subject=HOSTILE, series=series, recoveries=recoveries, changes=[HOSTILE])
    seen = evaluate(
        page_of(tmp_path / "run", tmp_path),
        """({
          foreign: all("img, script, [onerror]").length,
          texts: [page.title, ...["h1", "dd", "figcaption", "g title", "pre"].map(each => all(each)[0].textContent)],
          label: all("svg")[0].getAttribute("aria-label"),
        })""",
    )
    assert seen["foreign"] == 0
    assert all(HOSTILE in text for text in [*seen["texts"], seen["label"]])
