// A real OpenID Connect provider on loopback. It takes its configuration as one JSON argument, prints its
// issuer URL, and exits when standard input closes.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const { client, accounts, claimsInIdToken } = JSON.parse(process.argv[2]);
const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

// The library's own pages load a font from the internet, so this file replaces each of them.
const renderPage = (body) => `<!doctype html><html lang="en"><title>Provider</title>${body}</html>`;

const provider = new Provider(issuer, {
  clients: [client],
  claims: { profile: ["preferred_username", "groups"] },
  conformIdTokenClaims: !claimsInIdToken,
  cookies: { keys: [randomUUID()] },
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  pkce: { required: () => true },
  ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...accounts[sub] }) }),
  renderError: (context, error) => (context.body = renderPage(error.error)),
  features: {
    devInteractions: { enabled: false },
    backchannelLogout: { enabled: true },
    rpInitiatedLogout: {
      logoutSource: (context, form) =>
        (context.body = renderPage(`${form}<button form="op.logoutForm" name="logout" value="yes">Log out</button>`)),
      postLogoutSuccessSource: (context) => (context.body = renderPage("<h1>Logged out</h1>")),
    },
  },
});

async function handleInteraction(request, response) {
  if (request.method === "GET") {
    const form = `<form method="post"><label>Account <input name="account"></label>
      <button>Continue</button><button name="cancel">Cancel</button></form>`;
    return response.writeHead(200, { "Content-Type": "text/html" }).end(renderPage(form));
  }
  const form = new URLSearchParams(await text(request));
  if (form.has("cancel")) return provider.interactionFinished(request, response, { error: "access_denied" });
  const accountId = form.get("account");
  const grant = new provider.Grant({ accountId, clientId: client.client_id });
  grant.addOIDCScope("openid profile");
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

const handleProtocolRequest = provider.callback();
server.on("request", (request, response) =>
  (request.url.startsWith("/interaction/") ? handleInteraction : handleProtocolRequest)(request, response),
);
process.stdin.on("end", () => process.exit()).resume();
console.log(issuer);
