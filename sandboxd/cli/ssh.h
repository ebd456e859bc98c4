#pragma once

#define SSH_DOMAIN ".sandboxd"
