// The photo of the Check page, from the camera or from a file. It exists only in this page's memory.

import { showError } from "./requests.js";

const [video, preview, placeholder, fileInput, button, errorRegion] = [
  "camera", "photo-preview", "photo-placeholder", "photo", "camera-button", "photo-error",
].map((id) => document.getElementById(id));
let photo = null;

export const getPhoto = () => photo;

export function setPhoto(blob) {
  video.srcObject?.getTracks().forEach((track) => track.stop());
  video.srcObject = null;
  URL.revokeObjectURL(preview.src);
  photo = blob;
  if (blob) preview.src = URL.createObjectURL(blob);
  else preview.removeAttribute("src");
  [video.hidden, preview.hidden, placeholder.hidden] = [true, !blob, Boolean(blob)];
  placeholder.querySelector("strong").textContent = "No photo yet";
  button.querySelector("span").textContent = blob ? "Retake" : "Use camera";
  button.classList.remove("primary");
  showError(errorRegion, "");
}

export async function startCamera() {
  setPhoto(null);
  button.disabled = true;
  try {
    video.srcObject = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "user", width: 1280 } });
    [video.hidden, placeholder.hidden] = [false, true];
    await video.play();
    button.querySelector("span").textContent = "Take photo";
    button.classList.add("primary");
  } catch {
    setPhoto(null);
    showError(errorRegion, "The camera isn't available. Allow it in the browser's settings, or upload a photo.");
  }
  button.disabled = false;
  button.focus();
}

// Takes the current frame, if the camera is on.
export async function capturePhoto() {
  if (!video.srcObject) return;
  const canvas = Object.assign(document.createElement("canvas"), { width: video.videoWidth, height: video.videoHeight });
  canvas.getContext("2d").drawImage(video, 0, 0);
  setPhoto(await new Promise((resolve) => canvas.toBlob(resolve, "image/jpeg", 0.92)));
}

button.addEventListener("click", () => (video.srcObject ? capturePhoto() : startCamera()));
fileInput.addEventListener("change", () => {
  if (fileInput.files.length) setPhoto(fileInput.files[0]);
  fileInput.value = "";
});
// The node reads formats that a browser can't display, such as HEIC, TIFF and PDF.
preview.addEventListener("error", () => {
  [preview.hidden, placeholder.hidden] = [true, false];
  placeholder.querySelector("strong").textContent = "Photo attached, without a preview";
});
