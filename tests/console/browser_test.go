package console_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"postern.dev/postern/internal/sandbox/programs"
	"postern.dev/postern/internal/sandbox/sandboxtest"
)

var screenshots = flag.String("screenshots", "", "a folder to save each page in: narrow and wide, light and dark")

const phoneWidth, phoneHeight = 390, 844

// A browser is a tab of a real Chromium, worked by keyboard alone.
type browser struct {
	*testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(sandboxtest.Program(t, programs.Chromium)),
		chromedp.IgnoreCertErrors, chromedp.DisableGPU, chromedp.WSURLReadTimeout(sandboxtest.Patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), // Chromium will not start as root without it
		// Together these keep the browser's own traffic on loopback.
		chromedp.Flag("host-resolver-rules", "MAP *.postern.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-quic", true),
	)
	allocator, release := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	ctx, closeTab := chromedp.NewContext(allocator)
	var listening sync.WaitGroup
	t.Cleanup(func() { closeTab(); release(); listening.Wait() })

	b := browser{T: t, ctx: ctx}
	b.check(chromedp.Do(ctx, chromedp.EmulateViewport(1200, 640)))
	messages := chromedp.Console(ctx)
	listening.Go(func() {
		for message, err := range messages {
			if err == nil && (message.IsException() || strings.Contains(message.Text, "Content Security Policy")) {
				t.Errorf("the page reported: %s", message)
			}
		}
	})
	return b
}

func (b browser) check(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func run[T any](b browser, action chromedp.Action[T]) (T, error) {
	ctx, cancel := context.WithTimeout(b.ctx, sandboxtest.Patience)
	defer cancel()
	return chromedp.Run(ctx, action)
}

func (b browser) do(action chromedp.Action[chromedp.Void]) {
	b.Helper()
	_, err := run(b, action)
	b.check(err)
}

func (b browser) value(expression string) string {
	b.Helper()
	value, err := run(b, chromedp.Evaluate[string]("String("+expression+")"))
	b.check(err)
	return value
}

// sees waits until the page's visible text holds each of the texts.
func (b browser) sees(texts ...string) {
	b.Helper()
	sandboxtest.Eventually(b, func() error {
		visible, err := run(b, chromedp.Evaluate[string](`document.readyState == "complete" ? document.body.innerText : ""`))
		for _, text := range texts {
			if err == nil && !strings.Contains(visible, text) {
				err = fmt.Errorf("the page lacks %q:\n%s", text, visible)
			}
		}
		return err
	})
}

// tabTo presses Tab until the control with this text has the focus.
func (b browser) tabTo(text string) {
	b.Helper()
	for range 40 {
		if b.value("document.activeElement.textContent") == text {
			return
		}
		b.do(chromedp.KeyEvent(kb.Tab))
	}
	b.Fatalf("the keyboard cannot reach %q", text)
}

func (b browser) press(text string) {
	b.Helper()
	b.tabTo(text)
	b.do(chromedp.KeyEvent(kb.Enter))
}

// fill types into the field that the page focuses by itself.
func (b browser) fill(id, keys string) {
	b.Helper()
	_, err := run(b, chromedp.Poll[bool](fmt.Sprintf("document.activeElement.id == %q", id), chromedp.WithPollingTimeout(0)))
	b.check(err)
	b.do(chromedp.KeyEvent(keys))
}

// looks checks that the page follows the colour scheme and fits a phone as well as a desk, and saves it if asked.
func (b browser) looks(name string) {
	b.Helper()
	b.do(chromedp.EmulateViewport(phoneWidth, phoneHeight))
	b.looksAsItIs(name + "-narrow")
	b.do(chromedp.EmulateViewport(1200, 640))
	b.looksAsItIs(name)
}

func (b browser) looksAsItIs(name string) {
	b.Helper()
	backgrounds := map[string]bool{}
	for _, scheme := range []string{"dark", "light"} {
		_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		})
		b.check(err)
		backgrounds[b.value("getComputedStyle(document.body).backgroundColor")] = true
		if *screenshots != "" {
			b.value(`document.querySelector(".brand .muted")?.remove()`) // the test's random module name
			picture, err := run(b, chromedp.CaptureScreenshot())
			b.check(err)
			b.check(os.WriteFile(filepath.Join(*screenshots, name+"-"+scheme+".png"), picture, 0o644))
		}
	}
	const fits = `[document.documentElement, ...document.querySelectorAll(".scroll")].every((box) => box.scrollWidth <= box.clientWidth)`
	if len(backgrounds) != 2 || b.value(fits) != "true" {
		b.Errorf("%s: the backgrounds are %v, or something is wider than the window", name, backgrounds)
	}
}
