// Sends a form in the background, so that the page keeps what the user entered.

const UNREACHABLE_MESSAGE = "The console can't be reached. Check the network, and try again.";

// Resolves to the response's JSON, or rejects with a message for the user. It uses XMLHttpRequest because
// fetch() doesn't report the progress of an upload.
export function postForm(url, body, onProgress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", url);
    request.setRequestHeader("X-CSRF-Token", document.querySelector("[name=csrf_token]").value);
    request.upload.onprogress = (event) => onProgress?.(event.loaded / event.total);
    request.onerror = () => reject(new Error(UNREACHABLE_MESSAGE));
    request.onload = () => {
      if (request.status === 401) return location.reload();
      if (request.getResponseHeader("Content-Type")?.startsWith("application/json")) {
        const response = JSON.parse(request.responseText);
        return response.error ? reject(new Error(response.error)) : resolve(response);
      }
      const errorPage = new DOMParser().parseFromString(request.responseText, "text/html");
      reject(new Error(errorPage.querySelector("#message")?.textContent ?? UNREACHABLE_MESSAGE));
    };
    request.send(body);
  });
}

// Shows `message` in an element that the `error_region` macro rendered. An empty message hides it.
export function showError(region, message) {
  region.querySelector("p").textContent = message;
  region.hidden = !message;
}
