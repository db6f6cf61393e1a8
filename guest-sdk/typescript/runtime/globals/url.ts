// URL and URLSearchParams. They are large, so only a bundle that names them gets them.

import { URL, URLSearchParams } from "whatwg-url";

Object.assign(globalThis, { URL, URLSearchParams });
