// Polls a running task, updates its progress bar, and reloads the page when the task ends.

const POLL_INTERVAL_MILLISECONDS = 700;
const READY_MESSAGE = "Ready. Copy your note, and reload the page.";
const region = document.querySelector("[data-progress-url]");

async function pollProgress() {
  try {
    const response = await fetch(region.dataset.progressUrl);
    const progress = response.ok ? await response.json() : {};
    // A reload would discard a note that the user is typing.
    if (!progress.is_running && !document.querySelector("textarea")?.value) return location.reload();
    region.querySelector("progress")?.setAttribute("value", progress.fraction);
    region.querySelector("[data-progress-text]").textContent = progress.is_running ? progress.text : READY_MESSAGE;
  } catch {
    region.querySelector("[data-progress-text]").textContent = "The console can't be reached. Trying again.";
  }
  setTimeout(pollProgress, POLL_INTERVAL_MILLISECONDS);
}

setTimeout(pollProgress, POLL_INTERVAL_MILLISECONDS);
