// A run uses the options of the last dry run, so it is disabled once the form shows other options.

document.querySelector("#options-form").addEventListener("input", () => {
  for (const element of document.querySelectorAll("#run-form")) element.hidden = true;
  for (const element of document.querySelectorAll("#options-changed")) element.hidden = false;
  document.querySelector("#options-form button").classList.add("primary");
});
