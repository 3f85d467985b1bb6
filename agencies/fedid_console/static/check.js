// The Check page: reads a document, sends the check, and shows the result that the server rendered.

import { capturePhoto, getPhoto, setPhoto, startCamera } from "./camera.js";
import { postForm, showError } from "./requests.js";

const SCAN_DEBOUNCE_MILLISECONDS = 400;
const [form, result, checkError, loading, documentText, documentImage, documentSummary, documentError] = [
  "check-form", "result", "check-error", "check-loading", "document", "document_image", "document-summary",
  "document-error",
].map((id) => document.getElementById(id));
// A repeat of an unchanged request keeps its key, so it is charged once and opens one case.
let idempotencyKey = crypto.randomUUID();
let submittedPhoto = null;
let scanTimer;
let scanNumber = 0;

function showOperationFields() {
  for (const element of form.querySelectorAll("[data-operation]")) {
    element.hidden = element.disabled = !element.dataset.operation.includes(form.elements.operation.value);
  }
}

async function readDocument(name, value) {
  const requestNumber = ++scanNumber;
  const body = new FormData();
  body.set(name, value);
  showError(documentError, "");
  documentSummary.textContent = value ? "Reading the document…" : "";
  if (!value) return;
  const response = await postForm(documentText.dataset.url, body).catch((error) => ({ error }));
  if (requestNumber !== scanNumber) return;
  documentSummary.textContent = response.summary ?? "";
  showError(documentError, response.error?.message ?? "");
  if (name === "document_image") documentText.value = (response.text ?? "").replace(/[\n\r\x1c-\x1e]+/g, "\n");
}

function showForm() {
  result.replaceChildren();
  form.hidden = false;
}

function clearPerson() {
  for (const input of form.querySelectorAll("[data-personal]")) input.value = "";
  readDocument("document", "");
  setPhoto(null);
  [idempotencyKey, submittedPhoto] = [crypto.randomUUID(), null];
}

form.addEventListener("input", (event) => {
  idempotencyKey = crypto.randomUUID();
  event.target.removeAttribute("aria-invalid");
  showOperationFields();
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  await capturePhoto();
  if (getPhoto() !== submittedPhoto) [idempotencyKey, submittedPhoto] = [crypto.randomUUID(), getPhoto()];
  const body = new FormData(form);
  body.set("idempotency_key", idempotencyKey);
  if (submittedPhoto) body.set("photo", submittedPhoto, "photo");
  showError(checkError, "");
  form.querySelector("[aria-invalid]")?.removeAttribute("aria-invalid");
  result.replaceChildren();
  // While the check runs, an edit would make the form differ from the result.
  [form.inert, loading.hidden] = [true, false];
  const response = await postForm(form.action, body).catch((error) => ({ error }));
  [form.inert, loading.hidden] = [false, true];
  if (response.error) {
    showError(checkError, response.error.message);
    return checkError.focus();
  }
  result.innerHTML = response.html;
  form.hidden = response.has_result;
  const invalidInput = form.querySelector(`[name="${CSS.escape(response.field)}"]:enabled`);
  invalidInput?.setAttribute("aria-invalid", "true");
  invalidInput?.closest("details")?.setAttribute("open", "");
  const [thumbnail, preview] = [result.querySelector(".checked-photo"), document.getElementById("photo-preview")];
  if (thumbnail && !preview.hidden) [thumbnail.src, thumbnail.hidden] = [preview.src, false];
  const photoLink = result.querySelector("#photo-download");
  if (photoLink && submittedPhoto) {
    [photoLink.href, photoLink.hidden] = [preview.src, false];
    photoLink.download += submittedPhoto.name?.match(/\.\w+$/)?.[0] ?? ".jpg";
  }
  result.focus({ preventScroll: true });
  scrollTo(0, 0);
});

result.addEventListener("click", (event) => {
  const action = event.target.closest("[data-action]")?.dataset.action;
  if (!action) return;
  showForm();
  if (action === "retake") return startCamera();
  if (action === "next") clearPerson();
  document.getElementById(action === "next" ? "camera-button" : "name").focus();
});

// A scanner types the barcode's separators as Ctrl+J, Ctrl+M and Ctrl+^, which are also browser shortcuts.
documentText.addEventListener("keydown", (event) => {
  if (!event.ctrlKey || event.altKey || !["j", "m", "^", "6", "\\", "]"].includes(event.key.toLowerCase())) return;
  event.preventDefault();
  documentText.setRangeText("\n", documentText.selectionStart, documentText.selectionEnd, "end");
});
documentText.addEventListener("input", () => {
  clearTimeout(scanTimer);
  scanTimer = setTimeout(() => readDocument("document", documentText.value), SCAN_DEBOUNCE_MILLISECONDS);
});
documentImage.addEventListener("change", async () => {
  if (documentImage.files.length) await readDocument("document_image", documentImage.files[0]);
  documentImage.value = "";
});

// Otherwise the Back button could show the previous person.
addEventListener("pagehide", () => {
  clearPerson();
  showForm();
});
showOperationFields();
