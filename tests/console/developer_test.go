package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"postern.dev/postern/internal/preview"
	"postern.dev/postern/internal/sandbox/sandboxtest"
	"postern.dev/postern/tests/harness"
)

func actionsOn(t *testing.T, gateway *harness.Gateway, id string) (actions []preview.Action) {
	t.Helper()
	var history preview.History
	gateway.Call(t, http.MethodGet, "/v1/environments/"+id+"/history", nil).Decode(t, &history)
	for _, entry := range history.Entries {
		actions = append(actions, entry.Action)
	}
	return actions
}

// sendsTwice is a double click whose first request also arrives.
func (b browser) sendsTwice(button string) {
	b.Helper()
	b.value(`fetch(location.href, {method: "POST", body: new URLSearchParams(new FormData(document.querySelector("main form")))})
		.then(() => document.querySelector("h1").append(" Sent once."))`)
	b.sees("Sent once.")
	b.press(button)
}

func TestADeveloperOnAPhone(t *testing.T) {
	t.Parallel()
	postern := harness.OnCluster(t)
	settings := postern.WriteFile(t, "postern.yaml", fmt.Sprintf("defaultBlueprint: {namespace: %s, maxTTL: 36h}", postern.Module))
	gateway := postern.With("POSTERN_CONFIG", settings).Serve(t)
	deploy := func() preview.Environment {
		return provision(t, gateway, "acme/"+string(postern.Module), 1, "feat/"+strings.Repeat("long", 20), "example.com/shop:1")
	}
	made := deploy()
	b := newBrowser(t)
	b.do(chromedp.EmulateViewport(phoneWidth, phoneHeight))
	b.do(chromedp.Navigate(gateway.URL + "/console/environments/" + made.ID + "/logs"))
	b.fill("token", harness.APIToken+kb.Enter)
	b.sees("History")

	b.press("Extend…")
	b.sees("4 more hours", "As long as its blueprint allows")
	b.lacks("1 more day")
	b.value(`document.querySelector(":checked").value = "2999-01-01T00:00:00Z"`)
	b.press("Extend")
	b.sees("is longer than the maximum, 36h", "4 more hours")
	b.sendsTwice("Extend")
	b.sees("Extended until", "in 27h")
	b.press("Redeploy…")
	b.sees("its pods restart")
	b.sendsTwice("Redeploy")
	b.sees("The redeploy was accepted.")
	b.press("Reset…")
	b.sees("with all the data in it")
	b.press("Reset")
	b.sees("The reset was accepted.")
	if got := fmt.Sprint(actionsOn(t, gateway, made.ID)); got != "[create extend redeploy reset]" {
		t.Errorf("the history has %s", got)
	}

	b.value(`getSelection().selectAllChildren(document.getElementById("expires"))`)
	b.sees("Updates are paused while text is selected.")
	b.value(`getSelection().removeAllRanges()`)

	// The page stays open through a teardown and a new provision.
	sandboxtest.Eventually(t, func() error {
		if reply := gateway.Call(t, http.MethodDelete, "/v1/environments/"+made.ID, nil); !strings.Contains(reply.Body, "torn_down") {
			return fmt.Errorf("it is not torn down: %s", reply)
		}
		return nil
	})
	b.sees("torn down")
	b.lacks("Tear down…")
	deploy()
	b.sees("Tear down…", "Objects")
	b.press("Tear down…")
	b.sees("with all the data in it")
	b.press("Go back")
	b.sees("Objects")

	b.do(chromedp.EmulateViewport(phoneWidth, 300))
	b.value("scrollTo(0, 400)")
	gateway.Process.Kill()
	b.sees("This page is out of date", "The gateway does not answer.")
	if got := b.value(`[scrollY > 0, document.getElementById("stale").getBoundingClientRect().top]`); got != "true,0" {
		t.Errorf("whether the page is still scrolled, and the banner's place, are %s", got)
	}
}
