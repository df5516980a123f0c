const shown = document.body.dataset.state;
const pause = 2000;
// A gateway error is normal while the routes change. One that lasts is the application's own answer.
const maxErrors = 10;
let errors = 0;

async function poll() {
  try {
    const answer = await fetch(location.href, {method: "HEAD", cache: "no-store", redirect: "manual"});
    const state = answer.headers.get("Postern-Wake");
    const betweenBackends = state === null && [502, 503, 504].includes(answer.status);
    errors = betweenBackends ? errors + 1 : 0;
    if (state !== shown && (!betweenBackends || errors > maxErrors)) {
      // The ingress controller may need a moment more to bring every route back.
      setTimeout(() => location.reload(), pause / 2);
      return;
    }
  } catch {
    // The next try may get through.
  }
  setTimeout(poll, pause);
}

const form = document.forms[0];
if (form) {
  setTimeout(() => form.submit(), shown === "sleeping" ? 0 : pause);
} else {
  setTimeout(poll, pause);
}
