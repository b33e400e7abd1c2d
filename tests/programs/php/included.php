<?php
spin();
