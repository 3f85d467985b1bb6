// Uploads an export and its photos, with a progress bar.

import { postForm, showError } from "./requests.js";

const form = document.querySelector("#upload-form");
const errorRegion = document.querySelector("#upload-error");
const progressRegion = document.querySelector("#upload-progress");

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const button = form.querySelector("button");
  showError(errorRegion, "");
  [button.disabled, progressRegion.hidden] = [true, false];
  try {
    const response = await postForm(form.querySelector("[name=action_url]:checked").value, new FormData(form), (fraction) => {
      progressRegion.querySelector("progress").value = fraction;
    });
    location.assign(response.url);
  } catch (error) {
    showError(errorRegion, error.message);
  }
  [button.disabled, progressRegion.hidden] = [false, true];
});
